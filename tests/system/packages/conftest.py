"""What the tests of packages and wheels share: a mirror, and provisioning without a VM."""

import json
import shutil
import subprocess
import sys

import pytest

from doubles.repository import Key, Mirror, sha256
from harness import BUILD, write_tree

STATUS = """\
Package: base-library
Status: install ok installed
Architecture: amd64
Version: 2.0

Package: base-shell
Status: install ok installed
Architecture: amd64
Version: 1.0
Provides: a-shell
"""


def needs(packages, pip):
    text = f"packages = {json.dumps(list(packages))};\n" if packages else ""
    return text + ('pip = "requirements.txt";\n' if pip is not None else "")


class Bench:
    """An experiment in e/ and an agent in a/, provisioned against a mirror."""

    def __init__(self, labrun, mirror):
        self.labrun, self.mirror, self.folder = labrun, mirror, labrun.folder
        self.lock = self.folder / "e/packages.lock"
        self.agent_lock = self.folder / "a/packages.lock"
        self.cache = self.folder / "home/cache/labrun"
        self.evidence = self.folder / "evidence"
        self.prefix = []
        write_tree(self.folder, {"status": STATUS})
        self.configure()
        self.experiment()
        self.agent()

    def configure(self, **changes):
        self.labrun.configure(self.mirror.config(python=f'"{sys.executable}"', **changes))

    def experiment(self, *packages, pip=None):
        settings = 'writable = [ "a" ];\ngrader = { command = [ "true" ]; };\n'
        files = {"task.md": "A task.\n", "evaluation/grade": "", "requirements.txt": pip or ""}
        write_tree(self.folder / "e", {**files, "experiment.cfg": settings + needs(packages, pip)})

    def agent(self, *packages, pip=None):
        settings = 'command = [ "true" ];\n' + needs(packages, pip)
        write_tree(self.folder / "a", {"agent.cfg": settings, "requirements.txt": pip or ""})

    def start(self, *args):
        args = args or ("make", self.folder / "status", self.evidence, "e", "a")
        return subprocess.Popen(
            [*self.prefix, BUILD / "provision-driver", *args],
            cwd=self.folder,
            env=self.labrun.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def drive(self, *args, status):
        self.mirror.requests.clear()
        process = self.start(*args)
        out, self.errors = process.communicate(timeout=300)
        assert process.returncode == status, self.errors
        return out

    def make(self):
        return json.loads(self.drive(status=0))

    def refusal(self, status=1):
        self.drive(status=status)
        return self.errors

    def verify(self, record, status=0):
        write_tree(self.folder, {"record.json": json.dumps(record)})
        self.drive("verify", "record.json", self.evidence, status=status)
        return self.errors

    def versions(self, side="experiment"):
        return {deb["name"]: deb["version"] for deb in self.make()["record"][side]["debs"]}

    def wheels(self, side="experiment"):
        return [wheel["file"] for wheel in self.make()["record"][side]["wheels"]]

    def empty_cache(self):
        shutil.rmtree(self.cache)

    def has_cached(self, data):
        files = (path for path in self.cache.rglob("*") if path.is_file())
        return any(path.name == sha256(data) or path.read_bytes() == data for path in files)

    def edit_lock(self, change, path=None):
        path = path or self.lock
        lock = json.loads(path.read_text())
        change(lock)
        path.write_text(json.dumps(lock))


@pytest.fixture(scope="module")
def key():
    made = Key()
    yield made
    made.close()


@pytest.fixture
def mirror(key):
    server = Mirror(key)
    yield server
    server.close()


@pytest.fixture
def bench(labrun, mirror):
    return Bench(labrun, mirror)
