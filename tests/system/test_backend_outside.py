"""The manual's backend, built outside the tree from what "make install" gives."""

import os
import re
import subprocess

import pytest

from harness import BUILD, SOURCE

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (SOURCE / "docs/backends.md").read_text(), re.S)
CODE = next(text for language, text in BLOCKS if language == "c")
COMPILE = next(text for language, text in BLOCKS if "pkg-config" in text)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment in which pkg-config finds the installed files alone."""
    root = tmp_path_factory.mktemp("root")
    subprocess.run(["make", "-s", "install", f"DESTDIR={root}"], cwd=BUILD, check=True)
    (description,) = root.rglob("labrun-backend.pc")
    found = {"PKG_CONFIG_LIBDIR": str(description.parent), "PKG_CONFIG_SYSROOT_DIR": str(root)}
    return os.environ | found | {"PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1"}


def build(labrun, installed, code):
    (labrun.folder / "sketch.c").write_text(code)
    subprocess.run(["sh", "-ec", COMPILE], cwd=labrun.folder, env=installed, check=True)
    labrun.env["LABRUN_BACKEND_PATH"] = str(labrun.folder)
    labrun.configure('backend = "sketch";\nbackends = { sketch = { host = "rack-7"; }; };\n')


def test_it_loads_by_name_and_the_suite_says_what_to_write_next(labrun, installed):
    build(labrun, installed, CODE)
    assert "ok    hypervisor rack-7" in labrun("doctor").stdout
    said = labrun("doctor", "--conformance", status=1).stdout
    assert "ok    conformance: the backend states its limits" in said
    assert "sketch: identify_base is not written yet" in said


@pytest.mark.parametrize(
    "old, new, reason",
    [
        (".abi = LABRUN_BACKEND_ABI", ".abi = 99", "ABI version 99, and this labrun needs 1"),
        (".size = sizeof(table)", ".size = 32", "too short"),
        (".start = start", ".start = 0 ? start : NULL", 'lacks the entry "start"'),
    ],
)
def test_a_table_that_does_not_fit_is_refused(labrun, installed, old, new, reason):
    assert old in CODE
    build(labrun, installed, CODE.replace(old, new))
    said = labrun("gc", status=2).stderr
    assert reason in said and "labrun-backend-sketch.so" in said
