"""Runs pytest with no settings or plugins from the workspace, and records each test's outcome.

Run as a program, it is the submission's side of "labrun.pytests --exposed": the tests come on
standard input, and the outcomes leave on standard output.
"""

import json
import os
import sys
import tempfile
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

import pytest

SETTINGS_FILES = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


class Recorder:
    """Maps each test's id to "passed", "xfailed", or else why it did not pass."""

    def __init__(self, import_path: list[str]) -> None:
        self.import_path = import_path
        self.outcomes: dict[str, str] = {}
        self.called: set[str] = set()

    def pytest_load_initial_conftests(self) -> None:
        # Any earlier, and pytest would look there for plugins. It loads conftest.py after this.
        sys.path[:0] = self.import_path

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.outcomes[report.nodeid] = "not collected: " + reason(report)

    def pytest_collection_finish(self, session: Any) -> None:
        self.outcomes.update((item.nodeid, "not run") for item in session.items)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self.outcomes.get(report.nodeid) != "not run":
            return
        if report.skipped and hasattr(report, "wasxfail"):
            self.outcomes[report.nodeid] = "xfailed"
        elif not report.passed:
            self.outcomes[report.nodeid] = f"{report.outcome}: {reason(report)}"
        elif report.when == "call":
            self.called.add(report.nodeid)
        elif report.when == "teardown" and report.nodeid in self.called:
            self.outcomes[report.nodeid] = "passed"


def reason(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message)[:500] if crash else str(report.longrepr)[-500:]


def run(tests: Path, import_path: list[str], arguments: list[str]) -> dict[str, str]:
    settings = next(filter(Path.is_file, map(tests.joinpath, SETTINGS_FILES)), Path(os.devnull))
    recorder = Recorder(import_path)
    fixed = ["-c", str(settings), f"--rootdir={tests}", f"--confcutdir={tests}"]
    fixed += ["-p", "no:cacheprovider", "-q", "--tb=short", "--continue-on-collection-errors"]
    pytest.main([*fixed, *arguments, str(tests)], plugins=[recorder])
    return recorder.outcomes


def main() -> None:
    folder, *arguments = sys.argv[1:]
    with open(os.dup(1), "w") as report, tempfile.TemporaryDirectory() as home:
        os.dup2(2, 1)
        tests = Path(home, "tests").resolve()
        with zipfile.ZipFile(BytesIO(sys.stdin.buffer.read())) as archive:
            for member in archive.infolist():
                os.chmod(archive.extract(member, tests), member.external_attr >> 16 | 0o600)
        json.dump(run(tests, [os.path.abspath(folder)], arguments), report)


if __name__ == "__main__":
    main()
