"""Runs in real VMs: replay, regrade, resume, Ctrl-C, and two processes at once."""

import json
import re
import shlex
import shutil
import signal
import time
from pathlib import Path

import pytest

from doubles.provider import MODELS, Provider, Reply, Tool
from harness import SHARED, SOURCE, needs_shared, results, write_tree

pytestmark = pytest.mark.vm

MODEL = MODELS["anthropic"]
TRIAL = f"exp+bot+{MODEL}+1"
SHELL_GRADER = """
writable = [ "a" ];
grader = { command = [ "sh", "-c", "echo '{\\"score\\": 1}' >$LAB_VERDICT" ]; };
"""


def wait_for(process, condition):
    deadline = time.monotonic() + 3600
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def quick_experiments(lab, count):
    for number in range(count):
        files = {"experiment.cfg": SHELL_GRADER, "task.md": "Nothing."}
        write_tree(lab.folder / f"all/t{number}", files)


@pytest.fixture(scope="module")
def original(module_lab):
    """The reference agent solves init's experiment. The provider and its config then go away."""
    lab = module_lab
    lab("init", "exp")
    shutil.copytree(SOURCE / "examples/agents/reference", lab.folder / "bot")
    solution = (lab.folder / "exp/solution/solution.py").read_text()
    script = [
        Reply(tools=[Tool("shell", {"command": "cat solution.py"})]),
        Reply(tools=[Tool("write_file", {"path": "solution.py", "content": solution})]),
        "Done.",
    ]
    with Provider(script) as provider:
        config = lab.configure(provider.config())
        lab("run", "exp", "--agent", "bot", "--model", MODEL, "--out", "first", env=provider.env)
    config.unlink()
    assert results(lab.folder / "first")[TRIAL]["score"] == 1
    return lab


def test_a_replay_gives_the_same_files_and_score_with_no_provider(original):
    done = original("replay", "first", "--out", "again")
    assert "Every request, file and score is as in the original" in done.stdout
    result = results(original.folder / "again")[TRIAL]
    assert result["score"] == 1 and result["source"]["usage"]["calls"] == 3
    assert not (result["usage"] or {}).get("usd")
    first, again = (original.folder / run / "trials" / TRIAL for run in ("first", "again"))
    for name in ("files/solution.py", "changes.diff", "agent.log"):
        assert (first / name).read_bytes() == (again / name).read_bytes()
    original("verify", "again")


def test_a_replay_shows_where_a_changed_agent_diverges(original):
    changed = shutil.copytree(original.folder / "bot", original.folder / "bot-2")
    code = (changed / "agent.py").read_text()
    assert "data = content.encode()" in code
    (changed / "agent.py").write_text(code.replace("content.encode()", "b''"))
    done = original("replay", f"first/trials/{TRIAL}", "--agent", "bot-2", status=1)
    assert "changed since that run: the files of bot" in done.stderr
    assert "score 0, was score 1; solution.py differs" in done.stdout
    assert "call 3 diverges at body.messages[4].content[0]" in done.stdout
    assert 'sent "wrote 0 bytes' in done.stdout


def test_regrade_uses_the_mended_grader_on_the_stored_files(original):
    mended = shutil.copytree(original.folder / "exp", original.folder / "mended/exp")
    write_tree(mended, {"evaluation/tests.py": "from solution import encode\nassert encode('')\n"})
    done = original("regrade", "first", "--experiments", "mended", "--out", "regraded", "--json")
    assert "the evaluation of exp" in done.stderr
    assert json.loads(done.stdout)["differences"] == {TRIAL: "score 0, was score 1"}
    first, new = (original.folder / run / "trials" / TRIAL for run in ("first", "regraded"))
    assert (first / "changes.diff").read_text() == (new / "changes.diff").read_text()
    original("verify", "regraded")
    original("verify", "first")


@pytest.mark.parametrize("command", ["replay", "regrade"])
def test_the_source_must_verify_and_its_inputs_be_found(original, tmp_path, command):
    copy = shutil.copytree(original.folder / "first", tmp_path / "copy")
    assert "would lie inside" in original(command, copy, "--out", copy / "x", status=2).stderr
    alone = shutil.copytree(copy / "trials" / TRIAL, tmp_path / "alone")
    assert "give --experiments" in original(command, alone, status=2).stderr
    (copy / "trials" / TRIAL / "files/solution.py").write_text("")
    assert "solution.py: changed" in original(command, copy, status=1).stderr


def test_the_manuals_commands_work(lab):
    page = (SOURCE / "docs/running.md").read_text()
    commands = re.search(r"```sh\n(.*?)```", page, re.S)[1].splitlines()
    for command in commands:
        lab(*shlex.split(command)[1:])
    for run in ("first", "again", "regraded"):
        assert [result["score"] for result in results(lab.folder / run).values()] == [1]


def kill_and_resume(lab, paths, count, kill_after):
    """Returns the results, each of which must be there once."""
    out = lab.folder / "out"
    agents = ("--agent", "oracle", "--agent", "none")
    with open(lab.folder / "log", "w") as log:
        process = lab.start("run", *paths, *agents, "--jobs", 1, "--out", out, stderr=log)
    wait_for(process, lambda: len(results(out)) >= kill_after and any(out.glob("incomplete/*")))
    process.kill()
    process.wait()
    before = results(out)
    assert len(before) < count
    lab("verify", out, status=1)

    lab("run", "--resume", "--jobs", 1, "--out", out, timeout=7200)
    after = results(out)
    assert len(after) == count and not (out / "attempts").exists()
    assert all(after[id] == result for id, result in before.items())
    assert f"{count} trials" in lab("verify", out).stdout
    return after.values()


def test_a_killed_run_is_resumed(lab):
    lab("init", "all/one")
    for result in kill_and_resume(lab, ["all"], 2, kill_after=1):
        assert result["score"] == (result["agent"] == "oracle")


@pytest.mark.slow
@needs_shared
def test_a_killed_run_of_two_benchmarks_is_resumed(lab):
    lab("import", "humaneval", SHARED / "data/HumanEval.jsonl.gz", "--out", "humaneval")
    lab("import", "mbpp", SHARED / "data/sanitized-mbpp.json", "--out", "mbpp")
    paths = [
        path.parent
        for name in ("humaneval", "mbpp")
        for path in sorted(lab.folder.glob(f"{name}/*/experiment.cfg"))[:20]
    ]
    for result in kill_and_resume(lab, paths, 80, kill_after=40):
        assert result["score"] == (result["agent"] == "oracle")


def held_marks(pid):
    """The owners' records that a process has locked: one for each of its VMs."""
    links = (path.resolve() for path in Path(f"/proc/{pid}/fd").iterdir())
    return [link for link in links if link.parent.parent.name == "owners"]


def children(pid):
    listed = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return {child: Path(f"/proc/{child}/comm").read_text() for child in " ".join(listed).split()}


def test_a_second_process_runs_beside_the_first_and_ctrl_c_leaves_nothing(lab):
    quick_experiments(lab, 2)
    shutil.copytree(SOURCE / "examples/agents/reference", lab.folder / "bot")
    with Provider([Reply(tools=[Tool("shell", {"command": "exec sleep 100"})])]) as provider:
        lab.configure(provider.config())
        flags = ("--agent", "bot", "--model", MODEL, "--jobs", 1, "--out", "one")
        first = lab.start("run", "all", *flags, env=provider.env)
        try:
            wait_for(first, lambda: provider.requests)
            (mark,) = held_marks(first.pid)
            started = children(first.pid)
            lab("run", "all/t0", "--agent", "none", "--out", "two")
            assert first.poll() is None and not results(lab.folder / "one")
        finally:
            first.send_signal(signal.SIGINT)
            errors = first.communicate(timeout=600)[1]

    assert first.returncode == 1 and "labrun run --resume" in errors
    (result,) = results(lab.folder / "one").values()
    assert (result["status"], result["cause"]) == ("cancelled", "user")
    assert result["usage"]["calls"] == provider.billed.calls
    assert not (lab.folder / "one/incomplete").exists()
    lab("verify", "one")
    lab("verify", "two")
    assert any(name.startswith("qemu") for name in started.values())
    assert not any(Path(f"/proc/{child}/exe").exists() for child in started)
    # Its VM is gone, or stopped and parked for the next run.
    assert not mark.exists() or Path(f"{mark}.parked").exists()
