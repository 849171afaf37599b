"""Packages and wheels in real VMs."""

import json

import pytest

from doubles.repository import Deb, wheel
from harness import results, write_tree

pytestmark = pytest.mark.vm

EXPERIMENT = """\
writable = [ "answer.txt" ];
grader = { command = [ "sh", "grade.sh" ]; timeout = 600; };
"""
AGENT = 'command = [ "sh", "/lab/agent/agent.sh" ];\n'
PASS = 'echo \'{"score": 1}\' >"$LAB_VERDICT"\n'

FIRST = Deb("zz-first", scripts={"postinst": "#!/bin/sh\ntouch /var/lib/first-is-set-up\n"})
TOOL = Deb(
    "aa-tool",
    Pre_Depends="zz-first",
    Depends="python3, absent | a-library",
    files={
        "usr/bin/aa-tool": "#!/bin/sh\necho the tool\n",
        "usr/lib/systemd/system/aa.service": "[Service]\nType=oneshot\n"
        "ExecStart=/usr/bin/touch /var/lib/aa-started\n[Install]\nWantedBy=multi-user.target\n",
    },
    scripts={
        "preinst": "#!/bin/sh\ntest -e /var/lib/first-is-set-up\n",
        "postinst": "#!/bin/sh\nsystemctl enable aa.service\ndeb-systemd-invoke start aa.service\n",
    },
)
LIBRARY = Deb("library", "1:1.0", Provides="a-library")
CLI = {"for_agent/cli.py": "def main(): print('the script')"}


def trial(lab, out, *args):
    done = lab("run", "e", "--out", out, "--jobs", 1, *args, timeout=3600)
    ((name, result),) = results(lab.folder / out).items()
    folder = lab.folder / out / "trials" / name
    logs = "".join((folder / log).read_text() for log in ("agent.log", "grader.log"))
    assert result["score"] == 1, logs
    lab("verify", out)
    return result, done.stderr


def test_packages_and_wheels_reach_those_who_asked(lab, mirror):
    """With resolver = "vm", as on a controller that has no apt."""
    mirror.publish([FIRST, TOOL, LIBRARY])
    mirror.add_wheels(wheel("for_all"), wheel("inner"))
    mirror.add_wheels(
        wheel("for_agent", requires=["inner"], files=CLI, entry_points="cli = for_agent.cli:main")
    )
    lab.configure(mirror.config(resolver='"vm"'))
    files = {
        "e/experiment.cfg": EXPERIMENT + 'packages = [ "aa-tool" ];\npip = "requirements.txt";\n',
        "e/requirements.txt": "for-all\n",
        "e/task.md": "Use the tools.\n",
        "e/evaluation/grade.sh": """set -ex
            test "$(cat "$LAB_WORKSPACE/answer.txt")" = "the tool, the script"
            test "$(cat /usr/share/library/version)" = 1:1.0
            test ! -e /var/lib/aa-started
            test ! -e /usr/sbin/policy-rc.d
            check='import for_all, importlib.util as u, os
assert not u.find_spec("for_agent") and not os.access("/lab/home/.venv", os.R_OK)'
            python3 -c "$check"
            labrun-guest submission -- python3 -c "$check"
            """
        + PASS,
        "a/agent.cfg": AGENT + 'pip = "requirements.txt";\n',
        "a/requirements.txt": "for-agent\n",
        "a/agent.sh": """set -ex
            python3 -c 'import for_all, for_agent, inner'
            echo "$(aa-tool), $(cli)" >answer.txt
            """,
    }
    write_tree(lab.folder, files)
    first, messages = trial(lab, "first", "--agent", "a")
    assert "resolving packages in a VM" in messages
    debs = first["inputs"]["packages"]["experiment"]["debs"]
    assert {deb["sha256"] for deb in debs} == {FIRST.sha256, TOOL.sha256, LIBRARY.sha256}

    mirror.requests.clear()
    second, messages = trial(lab, "second", "--agent", "a")
    assert mirror.requests == [] and "in a VM" not in messages
    assert second["warm"] and second["inputs"]["tools"] == first["inputs"]["tools"]


def test_linux_reads_the_longest_names_and_links(lab):
    names = ["n" * 253, "日本語/é🙂", "level/" * 100 + "deep"]
    links = {"far": "/".join(letter * 127 for letter in "abcdefgh"), "root": "/", "up": "../.././x"}
    checks = [f'test "$(cat {name})" = here' for name in names]
    checks += [f'test "$(readlink {name})" = {target}' for name, target in links.items()]
    files = {
        "experiment.cfg": EXPERIMENT,
        "task.md": "Nothing to do.\n",
        "evaluation/grade.sh": "\n".join(["set -ex", *checks, PASS]),
        **{f"evaluation/{name}": "here" for name in names},
    }
    folder = write_tree(lab.folder / "e", files)
    for name, target in links.items():
        (folder / "evaluation" / name).symlink_to(target)
    trial(lab, "out", "--agent", "none")


REAL = {
    "e/experiment.cfg": EXPERIMENT
    + 'packages = [ "python3-numpy", "python3-pytest", "gcc", "libc6-dev" ];\n',
    "e/task.md": "Nothing to do.\n",
    "e/evaluation/test_real.py": "import numpy\ndef test_sum(): assert numpy.ones(3).sum() == 3\n",
    "e/evaluation/grade.sh": """set -ex
        test "$(grep -c : /proc/net/dev)" = 1
        python3 -m pytest -q test_real.py
        echo 'int main(void) { return 0; }' | gcc -x c -o /tmp/program -
        /tmp/program
        """
    + PASS,
}


@pytest.mark.slow
def test_debians_own_packages_are_installed_once(lab, mirror):
    write_tree(lab.folder, REAL)
    first, _ = trial(lab, "first", "--agent", "none")

    lab.configure(mirror.config(suites=None, keyring=None))  # a mirror that holds nothing
    second, messages = trial(lab, "second", "--agent", "none")
    assert mirror.requests == [] and "installing" not in messages
    assert second["warm"] and second["inputs"]["tools"] == first["inputs"]["tools"]

    lock = lab.folder / "e/packages.lock"
    debs = json.loads(lock.read_text())["debs"]
    lock.unlink()
    lab.configure('packages = { resolver = "vm"; };')
    _, messages = trial(lab, "third", "--agent", "none")
    assert "resolving packages in a VM" in messages
    assert json.loads(lock.read_text())["debs"] == debs
