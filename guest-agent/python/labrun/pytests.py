"""A ready grader for a pytest suite.

With --module, pytest runs as the grader, and imports stand-ins for the submission's modules. With
--exposed, the tests are handed to the submission's user and import its code for real.
"""

import argparse
import io
import json
import os
import sys
import zipfile
from pathlib import Path

from labrun import verdict
from labrun.calls import Submission
from labrun.process import GraderError, run

PLUGIN = Path(__file__).with_name("_pytest_plugin.py")
TRIPPED = "a test that must fail was reported as passed: the submission interferes with pytest"


def run_apart(options: argparse.Namespace) -> dict[str, str]:
    with Submission(options.folder, options.seconds or 10) as submission:
        try:
            from labrun import _pytest_plugin
        except ImportError as error:
            raise GraderError(f'{error}; add "python3-pytest" to packages') from None
        for name in options.module:
            submission.install(name)
        outcomes = _pytest_plugin.run(options.tests.resolve(), [], options.arguments)
    if not submission.used:
        raise GraderError(f"the tests took nothing from {' or '.join(options.module)}")
    return outcomes


def pack(tests: Path, tripwire: str) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", strict_timestamps=False) as archive:
        for path in sorted(tests.rglob("*")):
            archive.write(path, path.relative_to(tests))
        archive.writestr(f"{tripwire}.py", f"def {tripwire}():\n    assert 1 == 2\n")
    return data.getvalue()


def run_exposed(options: argparse.Namespace, expected: list[str]) -> dict[str, str]:
    """The outcomes as the submission's process tells them. It can lie, but not by accident."""
    tripwire = "test_" + os.urandom(6).hex()
    command = ["python3", "-IB", str(PLUGIN), options.folder, *options.arguments]
    ran = run(command, pack(options.tests, tripwire), options.seconds or 300)
    print(ran.errors)
    try:
        outcomes = {str(test): str(outcome) for test, outcome in json.loads(ran.output).items()}
    except (ValueError, AttributeError, RecursionError):
        return dict.fromkeys(expected, f"no report: {ran.fault or 'pytest did not finish'}")
    if outcomes.get(f"{tripwire}.py::{tripwire}") == "passed":
        return dict.fromkeys(expected, TRIPPED)
    return outcomes


def read_expected(path: Path) -> list[str]:
    data = path.read_bytes()
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    lines = (line.strip() for line in text.splitlines())
    ids = list(dict.fromkeys(line for line in lines if line and not line.startswith("#")))
    if not ids:
        raise GraderError(f"{path} lists no test")
    return ids


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m labrun.pytests", description=__doc__)
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--module", action="append", metavar="NAME", help="a top-level name; repeats")
    way.add_argument("--exposed", action="store_true")
    add = parser.add_argument
    add("--tests", type=Path, default=Path("tests"), metavar="DIR")
    add("--expected", type=Path, metavar="FILE", help="the ids that must pass, a line each")
    add("--folder", default=".", metavar="DIR", help="where in the workspace the modules are")
    add("--seconds", type=float, help="for each call (10), or with --exposed for all (300)")
    add("--partial", action="store_true", help="score the share of tests that pass")
    add("arguments", nargs="*", help="for pytest, after --")
    options = parser.parse_args()
    if options.exposed and not options.expected:
        parser.error("--exposed needs --expected, or the submission could leave tests out")
    if options.partial and not options.expected:
        parser.error("--partial needs --expected, as a file that does not load hides its tests")
    return options


def main() -> None:
    options = parse_options()
    if not options.tests.is_dir():
        raise GraderError(f"{options.tests} is not a folder")
    expected = read_expected(options.expected) if options.expected else []
    outcomes = run_exposed(options, expected) if options.exposed else run_apart(options)
    expected = expected or [test for test, outcome in outcomes.items() if outcome != "xfailed"]
    if not expected:
        raise GraderError(f"{options.tests} holds no test")
    failures = []
    for test in expected:
        outcome = outcomes.get(test) or outcomes.get(test.partition("::")[0], "not found")
        if outcomes.get(test) != "passed":
            failures.append(f"{test}: {outcome}")
    verdict.tally(len(expected), failures, options.partial, tests_exposed=options.exposed)


if __name__ == "__main__":
    try:
        main()
    except (GraderError, OSError) as error:
        sys.exit(f"labrun.pytests: {error}")
