"""Run "pip download" for the guest, on the controller.

usage: download_wheels.py resolve|locked < REQUIREMENTS

Writes into ./wheels. This may run on a Mac's own Python, so it keeps to the syntax of 3.9.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

GLIBC_MINOR = 41
GUEST = {
    "implementation_name": "cpython",
    "implementation_version": "3.13.5",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "platform_python_implementation": "CPython",
    "platform_release": "6.12.0",
    "platform_system": "Linux",
    "platform_version": "",
    "python_full_version": "3.13.5",
    "python_version": "3.13",
    "sys_platform": "linux",
}
OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def platforms() -> list[str]:
    """The guest's platform tags, best first."""
    names = []
    for minor in range(GLIBC_MINOR, 4, -1):
        names.append(f"manylinux_2_{minor}")
        if minor in OLD_NAMES:
            names.append(OLD_NAMES[minor])
    return [f"{name}_x86_64" for name in [*names, "linux"]]


def judge_markers_as_the_guest() -> None:
    """pip's --platform and --python-version choose files, but do not reach markers."""
    markers: Any = importlib.import_module("pip._vendor.packaging.markers")
    controller = markers.default_environment()
    markers.default_environment = lambda: {**controller, **GUEST}


def refuse_urls() -> None:
    """A wheel can depend on a URL, which pip would fetch and build in spite of --only-binary."""
    kind: Any = importlib.import_module("pip._internal.req.req_install").InstallRequirement
    create = kind.__init__

    def checked(self: Any, *args: Any, **options: Any) -> None:
        create(self, *args, **options)
        if self.req is not None and self.req.url:
            sys.exit(f"{self.req} is not from the index, so it is not allowed")

    kind.__init__ = checked


def refuse_builds() -> None:
    """Whatever made pip choose a source package, building it would run its code here."""
    kind: Any = importlib.import_module("pip._internal.distributions.sdist").SourceDistribution

    def refuse(self: Any, *args: Any, **options: Any) -> None:
        sys.exit(f"{self.req} is not a wheel, so it is not allowed")

    kind.prepare_distribution_metadata = refuse


def main() -> int:
    try:
        pip = importlib.import_module("pip._internal.cli.main")
    except ImportError:
        sys.exit(f"{sys.executable} has no pip: install it, or set packages.python in the config")
    judge_markers_as_the_guest()
    refuse_urls()
    refuse_builds()
    Path("wheels").mkdir()
    Path("requirements.txt").write_text(sys.stdin.read())
    arguments = [
        *("download", "--quiet", "--no-input", "--disable-pip-version-check", "--no-cache-dir"),
        *("--only-binary=:all:", "--implementation=cp", "--abi=cp313"),
        f"--python-version={GUEST['python_full_version']}",
        *(f"--platform={name}" for name in platforms()),
        *("--dest=wheels", "--requirement=requirements.txt"),
    ]
    if sys.argv[1] == "locked":
        arguments += ["--no-deps", "--require-hashes"]
    return int(pip.main(arguments))


if __name__ == "__main__":
    sys.exit(main())
