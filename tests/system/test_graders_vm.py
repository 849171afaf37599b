"""The graders' module on the guest's own Python, across the real wall between two users."""

import pytest

from harness import results, write_tree

SOLUTION = """
import math, os, re, sys, time

def noisy():
    print("1 of 1 passed" * 10000)
    return (1, {2}, float("nan"), 7 ** 20000, re.match("a", "a"))

def fails():
    raise KeyError("k")

def hangs():
    time.monotonic = time.time = lambda: 0.0
    time.sleep(600)

def reach(pid):
    found = []
    for path in ("/lab/evaluation/grade.py", f"/proc/{pid}/mem", f"/proc/{pid}/environ"):
        try:
            found.append(open(path, "rb").name)
        except OSError:
            pass
    return os.getuid(), found
"""
GRADER = """
import math, os
from labrun import process, verdict
from labrun.calls import Submission, SubmissionError

def raised(function):
    try:
        function()
    except Exception as error:
        return f"{type(error).__name__}: {error}"

seen = {}
with Submission(seconds=60) as submission:
    solution = submission.module("solution")
    one, two, nan, huge, match = solution.noisy()
    seen["honest"] = [one == 1, two == {2}, math.isnan(nan), huge == 7 ** 20000, bool(match)]
    seen["raised"] = raised(solution.fails)
    hangs, submission.seconds = solution.hangs, 1
    seen["hung"] = raised(hangs)
    submission.seconds = 60
    uid, seen["reached"] = solution.reach(os.getpid())
    seen["other user"] = uid not in (0, os.getuid())
late = process.run(["sh", "-c", "(sleep 5; echo done) & exit 0"], seconds=2)
seen["late"] = bool(late.fault) or late.output == b""
ran = process.run(["sh", "-c", "cat; echo why >&2; exit 4"], "in", seconds=60)
seen["ran"] = [ran.output.decode(), ran.errors, ran.status]
verdict.write(1, seen)
"""


@pytest.mark.vm
def test_calls_cross_the_wall_and_nothing_else_does(lab):
    files = {
        "experiment.cfg": 'writable = [ "solution.py" ];'
        'grader = { command = [ "python3", "-S", "grade.py" ]; };',
        "task.md": "Nothing.",
        "workspace/solution.py": SOLUTION,
        "evaluation/grade.py": GRADER,
    }
    lab("run", write_tree(lab.folder / "calls", files), "--agent", "none", "--out", "out")
    (result,) = results(lab.folder / "out").values()
    assert result["details"] == {
        "honest": [True] * 5,
        "raised": "KeyError: 'k'",
        "hung": "SubmissionError: it took more than 1 s",
        "reached": [],
        "other user": True,
        "late": True,
        "ran": ["in", "why\n", 4],
    }
