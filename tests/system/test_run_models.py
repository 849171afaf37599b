"""Runs that spend money, through the real relay and trial, with a stand-in for the guest."""

import json

import pytest

from doubles.provider import MODELS, Provider, Reply
from doubles.wire import Wire
from harness import results, write_tree

MODEL = MODELS["openai"]
RUN = ("run", "all", "--agent", "bot", "--model", MODEL, "--jobs", 1, "--out", "out")


@pytest.fixture
def provider(labrun):
    suite = 'writable = [ "a" ]; grader = { command = [ "true" ]; };'
    write_tree(labrun.folder, {"all/suite.cfg": suite, "bot/agent.cfg": 'command = [ "true" ];'})
    for number in range(6):
        write_tree(labrun.folder / f"all/t{number}", {"experiment.cfg": "", "task.md": "Do it."})
    with Provider(["Hello."]) as provider, Wire(labrun, config=provider.config()):
        labrun.env |= provider.env
        yield provider


def statuses(labrun):
    return [result["status"] for result in results(labrun.folder / "out").values()]


def test_the_runs_cap_spans_resumes_and_can_be_raised(labrun, provider):
    provider.script = [Reply("Hello.", output_tokens=1000)]
    assert "raise it with --max-usd" in labrun(*RUN, "--max-usd", 0.02, status=1).stderr
    assert statuses(labrun) == ["scored", "scored", "cancelled"]

    labrun(*RUN, "--resume", status=1)
    assert statuses(labrun).count("scored") == 2 and provider.billed.usd <= 0.02
    labrun(*RUN, "--resume", "--max-usd", 1)
    assert statuses(labrun) == ["scored"] * 6
    paths = (labrun.folder / "out").glob("*/*/result.json")
    spent = sum(json.loads(path.read_text())["usage"]["usd"] for path in paths)
    assert spent == pytest.approx(provider.billed.usd)
    labrun("verify", "out")


def test_new_trials_wait_while_the_provider_is_down(labrun, provider):
    provider.queue(Reply("Hello."), Reply(status=503), Reply(status=503))
    errors = labrun(*RUN).stderr
    assert errors.index("new trials wait") < errors.index(f"{MODEL} works again")
    assert statuses(labrun) == ["scored"] * 6 and len(provider.requests) == 8


def test_a_wrong_key_costs_one_trial(labrun, provider):
    wrong = dict.fromkeys(provider.env, "not-the-right-key-at-all")
    assert "refuses the key" in labrun(*RUN, env=wrong, status=1).stderr
    assert statuses(labrun) == ["infra_error"]


def test_a_judge_is_replayed_for_nothing_but_paid_in_a_regrade(labrun, provider):
    judge = f'grader = {{ models = [ "{MODEL}" ]; }};'
    write_tree(labrun.folder, {"all/t0/experiment.cfg": judge})
    labrun(*RUN, "--limit", 1)
    assert len(provider.requests) == 2

    replayed = json.loads(labrun("replay", "out", "--out", "again", "--json").stdout)
    assert replayed["differences"] == {}
    (log,) = labrun.folder.glob("again/trials/*/grader.log")
    assert "Hello." in log.read_text() and len(provider.requests) == 2
    assert "at most $0.50" in labrun("regrade", "out", "--out", "regraded").stderr
    assert len(provider.requests) == 3
    assert "no agent ran in a regrade" in labrun("replay", "regraded", status=2).stderr
    assert "cannot be resumed" in labrun("run", "--resume", "--out", "again", status=2).stderr


def test_another_controller_replays_with_the_public_key(labrun, provider):
    labrun(*RUN, "--limit", 2)
    (labrun.folder / "theirs.pem").write_text(labrun("key", "public").stdout)
    (labrun.folder / "all").rename(labrun.folder / "moved")
    (labrun.folder / "bot").rename(labrun.folder / "renamed")
    labrun.env["XDG_STATE_HOME"] += "-other"
    labrun("key", "public")

    assert "does not verify" in labrun("replay", "out", status=1).stderr
    replay = ("replay", "out", "--key", "theirs.pem", "--experiments", "moved")
    assert "give --agent" in labrun(*replay, status=2).stderr
    assert "as in the original" in labrun(*replay, "--agent", "renamed").stdout
    assert "lacks its packages" in labrun("regrade", *replay[1:]).stderr
