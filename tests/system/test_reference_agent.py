"""The reference agent: in a real VM through the relay, and its tools on the controller."""

import json
import subprocess
import sys

import pytest

from doubles.provider import KEY, MODELS, Provider, Reply, Tool, load_script
from harness import SOURCE, results

AGENT = SOURCE / "examples/agents/reference"
TWO_SUM = SOURCE / "examples/experiments/two-sum"
SOLVING = load_script(SOURCE / "tests/doubles/two-sum.json")


def run(lab, provider, models, env=None, status=0):
    options = [word for model in models for word in ("--model", model)]
    command = ["run", TWO_SUM, "--agent", AGENT, *options, "--jobs", 1, "--out", "out"]
    lab(*command, env=provider.env if env is None else env, status=status)
    return {result["model"]: result for result in results(lab.folder / "out").values()}


@pytest.mark.vm
def test_it_solves_an_experiment_in_each_dialect(lab):
    with Provider(SOLVING) as provider:
        lab.configure(provider.config())
        provider.queue(Reply(status=429, retry_after=0))
        trials = run(lab, provider, MODELS.values())

    for model in MODELS.values():
        trial = trials[model]
        assert (trial["status"], trial["score"], trial["attempt"]) == ("scored", 1, 1)
        assert (trial["agent_end"], trial["agent_exit"]) == ("exited", 0)
    assert sum(trial["usage"]["tokens"] for trial in trials.values()) == provider.billed.tokens
    assert provider.keys == {KEY}
    last_turns = {request.dialect: request for request in provider.requests if request.turn == 2}
    assert set(last_turns) == {"openai-chat", "anthropic", "gemini"}
    assert all(b"[0, 1]\\n[exit status 0]" in request.body for request in last_turns.values())
    lab("verify", "out")


@pytest.mark.vm
def test_a_key_variable_is_enough_with_no_config(lab):
    with Provider(SOLVING) as provider:
        env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": provider.url}
        [trial] = run(lab, provider, ["claude-sonnet-4-5"], env).values()
    assert trial["score"] == 1


@pytest.mark.vm
@pytest.mark.parametrize(
    "dialect, provider_options",
    [
        ("anthropic", {"script": [Reply(status=529, retry_after=0)]}),
        ("openai", {"script": [Reply(status=429, retry_after=0)]}),
        ("gemini", {"key": "another-key"}),
    ],
    ids=["down", "throttling", "refusing-the-key"],
)
def test_a_providers_fault_is_an_infra_error_and_not_a_zero(lab, dialect, provider_options):
    with Provider(**provider_options) as provider:
        lab.configure(provider.config())
        env = dict.fromkeys(provider.env, KEY)
        [trial] = run(lab, provider, [MODELS[dialect]], env, status=1).values()
    assert provider.requests
    assert (trial["status"], trial["cause"], trial["score"]) == ("infra_error", "provider", None)
    assert trial["usage"]["usd"] == 0


def run_here(folder, provider):
    (folder / "task.md").write_text("Do it.")
    env = {
        "PATH": "/usr/bin:/bin",
        "LAB_TASK": folder / "task.md",
        "LAB_MODEL": MODELS["openai"],
        "LAB_DIALECT": "openai",
        "LAB_WRITABLE": folder / "solution.py",
        "OPENAI_BASE_URL": provider.url + "/v1",
        "OPENAI_API_KEY": KEY,
    }
    command = [sys.executable, "-B", AGENT / "agent.py"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=100)


def test_its_tools_write_in_place_bound_output_and_report_mistakes(tmp_path):
    (tmp_path / "solution.py").write_text("old")
    inode = (tmp_path / "solution.py").stat().st_ino
    tools = [
        Tool("write_file", {"path": "solution.py", "content": "new \N{SNOWMAN}"}),
        Tool("shell", {"command": "head -c 1000000 /dev/zero | tr '\\0' x; echo end; exit 3"}),
        Tool("write_file", {"path": ".", "content": ""}),
        Tool("shell", {"cmd": "true"}),
    ]
    with Provider([Reply(tools=tools), "Done."]) as provider:
        assert run_here(tmp_path, provider).returncode == 0

    assert (tmp_path / "solution.py").read_text() == "new \N{SNOWMAN}"
    assert (tmp_path / "solution.py").stat().st_ino == inode
    messages = provider.requests[-1].json["messages"]
    _, long, unwritable, mistaken = (message["content"] for message in messages[-4:])
    assert len(long) < 17_000 and long.endswith("xend\n[exit status 3]")
    assert unwritable.startswith("error: ") and mistaken.startswith("error: ")


@pytest.mark.parametrize("status, tries", [(400, 1), (503, 5)])
def test_it_retries_a_fault_but_not_a_refusal(tmp_path, status, tries):
    with Provider([Reply("no", status=status, retry_after=0)]) as provider:
        done = run_here(tmp_path, provider)
    assert (done.returncode, len(provider.requests)) == (1, tries)
    assert json.loads(done.stderr.partition(f"status {status}: ")[2])["error"]["message"] == "no"
