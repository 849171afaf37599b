"""From the sources to a score, as a new user gets there."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, SOURCE

pytestmark = [pytest.mark.vm, pytest.mark.slow]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def place():
    """A folder that every user can enter, unlike tmp_path."""
    with tempfile.TemporaryDirectory(prefix="labrun-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def unpack_tarball(place):
    run("make", "-s", "-C", BUILD, "dist")
    tarball = max(BUILD.glob("labrun-[0-9]*.tar.gz"), key=os.path.getmtime)
    (place / "source").mkdir()
    run("tar", "-xf", tarball, "--strip-components=1", "-C", place / "source")


def clone(place):
    run("git", "clone", "-q", SOURCE.as_uri(), place / "source")
    run("autoreconf", "--install", cwd=place / "source")


def plain_user(home):
    """What makes subprocess run as a user who is not root, and owns this home."""
    options = {"cwd": home, "env": {"HOME": str(home), "PATH": "/usr/bin:/bin"}}
    if os.geteuid() != 0:
        return options
    nobody = pwd.getpwnam("nobody")
    run("chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", home)
    return options | {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@pytest.mark.parametrize("obtain, flags", [
    (unpack_tarball, []),
    (clone, ["--disable-guest-agent"]),
], ids=["tarball", "clone"])
def test_an_installed_labrun_scores_a_trial_for_a_plain_user(lab, place, obtain, flags):
    """The image comes from the Mac's bundle; in the clone's case, so does labrun-guest."""
    obtain(place)
    prefix, home = place / "a prefix", place / "home"
    run("./configure", "-q", f"--prefix={prefix}", "CFLAGS=-O0", *flags, cwd=place / "source")
    run("make", "-s", f"-j{os.cpu_count()}", "install", cwd=place / "source")
    shutil.rmtree(place / "source")

    config = home / ".config/labrun/labrun.cfg"
    config.parent.mkdir(parents=True)
    run(SOURCE / "scripts/bundle", BUILD, place / "bundle", env=lab.env)
    run("tar", "-xf", place / "bundle.tar.gz", "-C", config.parent)
    lines = (config.parent / "labrun-bundle/bundle.cfg").read_text().splitlines(keepends=True)
    config.write_text("".join(line for line in lines if flags or "guest_binary" not in line))

    user, labrun = plain_user(home), prefix / "bin/labrun"
    run(labrun, "init", "first", **user)
    try:
        run(labrun, "run", "first", "--agent", "oracle", "--out", "out", **user)
    finally:
        run(labrun, "gc", **user)
    (path,) = home.glob("out/trials/*/result.json")
    assert path.stat().st_uid != 0 and json.loads(path.read_text())["score"] == 1
    assert "verified" in run(labrun, "verify", "out", **user)
    run(labrun, "report", "out", "--html", "report.html", **user)
