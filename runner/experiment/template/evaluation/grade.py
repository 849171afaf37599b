from labrun.asserts import grade

# The tests run here, and the agent's solution.py runs as another user, in a process of its own.
grade("tests.py", module="solution", seconds=30)
