"""A ready grader for a Python file of assertions, which imports the submission as usual.

The file runs in the grader's process, and what it imports from the submission are stand-ins. Each
of its functions named test_* is a test; with none, the file itself is the one test.
"""

import sys

from labrun import verdict
from labrun.calls import Submission, explain
from labrun.process import GraderError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def brief(value: object) -> str:
    try:
        text = repr(value)
    except Exception:
        text = f"<a {type(value).__name__} too large to show>"
    return text if len(text) <= 300 else text[:300] + "..."


def account(error: Exception, path: str, source: bytes, submission: Submission) -> str:
    """Where a test failed, why, and what the submission last did."""
    lines = []
    frame = error.__traceback__
    while frame:
        if frame.tb_frame.f_code.co_filename == path:
            text = source.splitlines()[frame.tb_lineno - 1].strip().decode(errors="replace")
            lines = [f"{path}:{frame.tb_lineno}: {text[:300]}"]
        frame = frame.tb_next
    lines.append(explain(error))
    if len(submission.last_call) == 3:
        function, args, result = submission.last_call
        shown = brief(args).removesuffix(")").removesuffix(",")
        lines.append(f"last call: {brief(function)}{shown}) returned {brief(result)}")
    return "\n  ".join(lines)


def find_tests(names: "dict[str, Any]") -> "list[Callable[[], object]]":
    for name, value in names.items():
        if type(value) is type and any(member.startswith("test") for member in vars(value)):
            raise GraderError(f"the tests in class {name} would not run; use labrun.pytests")
    function: object = type(find_tests)
    return [v for name, v in names.items() if name.startswith("test_") and type(v) is function]


def grade(
    tests: str = "tests.py",
    module: str = "solution",
    seconds: float = 10,
    partial: bool = False,
    folder: str = ".",
) -> None:
    """Run the tests and write the verdict. seconds limits each call to the submission."""
    failures: list[str] = []

    def attempt(test: "Callable[[], object]") -> bool:
        submission.last_call = ()
        try:
            result = test()
        except GraderError:
            raise
        except Exception as error:
            failures.append(account(error, tests, source, submission))
            return False
        if type(result).__name__ in ("coroutine", "generator"):
            raise GraderError(f"{tests}: a test is a coroutine or a generator, so it did not run")
        return True

    with Submission(folder, seconds) as submission:
        submission.install(module)
        with open(tests, "rb") as file:
            source = file.read()
        code = compile(source, tests, "exec", optimize=0)
        names: "dict[str, Any]" = {"__name__": "__main__", "__file__": tests}
        functions = find_tests(names) if attempt(lambda: exec(code, names)) else []
        for function in functions:
            attempt(function)
    if not submission.used:
        raise GraderError("\n".join([f"{tests} took nothing from {module}", *failures]))
    if submission.output:
        print(f"The submission printed:\n{submission.output}", file=sys.stderr)
    verdict.tally(len(functions) or 1, failures, partial)
