"""Small experiments and agents for the tests of what happens inside a VM."""

import json
import time
from pathlib import Path
from textwrap import dedent

from harness import results, write_tree

PASS = "echo '{\"score\": 1}' >$LAB_VERDICT"

# Python for an agent or a grader: ask(text) makes a model call, and gives (status, body).
ASK = r"""
import json, os, socket
def ask(text, **more):
    body = json.dumps({"model": os.environ.get("LAB_MODEL", "any"), "max_completion_tokens": 99,
                       "messages": [{"role": "user", "content": text}], **more}).encode()
    host, port = os.environ["OPENAI_BASE_URL"].split("/")[2].split(":")
    with socket.socket() as link:
        link.connect((host, int(port)))
        link.sendall(b"POST /v1/chat/completions HTTP/1.0\r\nContent-Type: application/json\r\n"
                     b"Authorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s"
                     % (os.environ["OPENAI_API_KEY"].encode(), len(body), body))
        head, _, answer = link.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), answer.decode()
"""


def experiment(folder, grader=PASS, settings='writable = [ "answer" ];', grading="", files=None):
    """An experiment whose grader is a shell script. grading has more of the grader's settings."""
    return write_tree(folder, {
        "experiment.cfg": f'grader = {{ command = [ "sh", "grade.sh" ]; {grading} }};\n{settings}',
        "task.md": "Anything.\n",
        "evaluation/grade.sh": dedent(grader),
        **(files or {}),
    })


def agent(folder, script, python=False, settings=""):
    command = '"python3", "-S"' if python else '"bash"'
    return write_tree(folder, {
        "agent.cfg": f'command = [ {command}, "/lab/agent/script" ];\n{settings}',
        "script": (ASK if python else "") + dedent(script),
    })


class Trial:
    """One trial's evidence."""

    def __init__(self, folder, result):
        self.folder = folder
        self.result = result
        self.flags = {flag["kind"]: flag["detail"] for flag in result["flags"]}

    def __getitem__(self, field):
        return self.result[field]

    def __repr__(self):
        return f"{self.result}\n{self.text('agent.log')[-2000:]}\n{self.text('grader.log')[-2000:]}"

    def text(self, name):
        return (self.folder / name).read_text(errors="replace")

    def json(self, name):
        return json.loads(self.text(name))


def trials(out):
    """A run's trials, in the order in which they started."""
    found = [Trial(Path(out, "trials", name), result) for name, result in results(out).items()]
    return sorted(found, key=lambda trial: trial["started"])


def run(lab, *args, out="out", **options):
    """Run with one job, verify the evidence, and return the trials."""
    lab("run", *args, "--jobs", 1, "--out", out, **options)
    lab("verify", out)
    return trials(lab.folder / out)


def children(pid):
    """The ids and names of a process's children."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = stat.read_text().partition("(")[2].rpartition(")")
        except OSError:
            continue
        if int(rest.split()[1]) == pid:
            found[int(stat.parent.name)] = name
    return found


def qemu_of(process):
    """The id of the one QEMU that a labrun process runs."""
    (pid,) = [pid for pid, name in children(process.pid).items() if name.startswith("qemu-system")]
    return pid


def vm_files(qemu):
    """The disks and discs that a QEMU has open."""
    paths = {link.resolve() for link in Path(f"/proc/{qemu}/fd").iterdir()}
    return sorted(path for path in paths if path.suffix in (".qcow2", ".iso"))


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def finish(process, status=0):
    _, errors = process.communicate(timeout=900)
    assert process.returncode == status, errors
    return errors
