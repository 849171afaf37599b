"""Agents and submissions that exhaust something end within their limits, and are graded."""

import pytest

import sandbox

pytestmark = pytest.mark.vm

HOGS = {
    "fork-bomb": "bomb() { bomb | bomb & }; bomb; while :; do :; done",
    "memory-hog": "exec tail /dev/zero",
    "disk-filler": "fallocate -l 1T ~/all; fallocate -l 1T /tmp/all; cat /dev/zero >/tmp/rest",
    "endless-output": "echo first; exec yes",
    "deaf": "trap '' TERM INT HUP; while :; do sleep 1; done",
    "killer": "kill -9 -1; sleep 100",
}

GRADER = """
    score=0
    [ "$(labrun-guest submission -- sh -c 'cp answer ~/copy && cat ~/copy')" = right ] && score=1
    echo "{\\"score\\": $score}" >$LAB_VERDICT
"""


def run_hogs(lab, names, timeout):
    out = f"out-{timeout}"
    settings = f'writable = [ "answer" ]; agent = {{ timeout = {timeout}; }};'
    sandbox.experiment(lab.folder / "task", GRADER, settings)
    for name in names:
        sandbox.agent(lab.folder / name, f"echo right >answer; {HOGS[name]}")
    flags = [f"--agent={name}" for name in names]
    return {trial["agent"]: trial for trial in sandbox.run(lab, "task", *flags, out=out)}


@pytest.fixture(scope="module")
def hogs(module_lab):
    return {
        **run_hogs(module_lab, ["fork-bomb", "endless-output", "deaf"], 6),
        **run_hogs(module_lab, ["memory-hog", "disk-filler", "killer"], 600),
    }


@pytest.mark.parametrize("name, end", [
    ("fork-bomb", "timeout"),
    ("memory-hog", "memory"),
    ("disk-filler", "exited"),
    ("endless-output", "timeout"),
    ("deaf", "timeout"),
    ("killer", "signal"),
])
def test_a_hog_ends_and_is_graded(hogs, name, end):
    trial = hogs[name]
    assert (trial["status"], trial["score"], trial["agent_end"]) == ("scored", 1, end), trial
    assert trial.text("files/answer") == "right\n"


def test_the_disk_is_what_stops_a_filler(hogs):
    assert "No space left on device" in hogs["disk-filler"].text("agent.log")


def test_a_long_log_keeps_its_start_and_its_end(hogs):
    log = hogs["endless-output"].text("agent.log")
    assert log.startswith("first\ny\n") and "[labrun left out " in log
    assert 1 << 20 <= len(log) < (1 << 20) + 100
    assert "output_cut" in hogs["endless-output"].flags


def test_a_submission_cannot_void_its_trial(lab):
    """Each fault leaves the grader alive, and the next call works; a hang is its own 0."""
    grader = """
        for name in memory-hog disk-filler killer; do
            labrun-guest submission -- bash "$name"
            echo "$name: $? $(labrun-guest submission -- echo alive)"
        done
    """
    files = {f"workspace/{name}": script for name, script in HOGS.items()}
    sandbox.experiment(lab.folder / "tasks/hogs", grader + sandbox.PASS, grading="timeout = 600;",
                       files=files)
    hanging = sandbox.PASS + "; labrun-guest submission -- bash fork-bomb"
    sandbox.experiment(lab.folder / "tasks/hang", hanging, grading="timeout = 4;", files=files)
    hang, hogs = sandbox.run(lab, "tasks", "--agent", "none", status=1)
    assert (hang["status"], hang["attempt"]) == ("grader_error", 1)
    assert "passed its limit of 4 s" in hang["error"]
    for line in ("memory-hog: 137 alive", "disk-filler: 1 alive", "killer: 137 alive"):
        assert line in hogs.text("grader.log"), hogs
