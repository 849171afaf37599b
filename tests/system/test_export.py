"""labrun export, and the examples of docs/evidence.md and docs/reports.md."""

import json
import re
import subprocess

import pytest

from harness import BUILD, SOURCE, Labrun, results
from sample_evidence import own_key, seal_run, trial, write_run, write_trial

HIDDEN = "assert add(1234, 4321) == 5555"
REFERENCE = "the reference solution"


@pytest.fixture
def out(labrun, tmp_path):
    files = ["grader.log", "verdict.json", "grader-transcript.jsonl", "something-new.txt"]
    quoting = {
        "files": dict.fromkeys(files, HIDDEN) | {"files/a\\b\nc": "odd"},
        "details": {"failed": [HIDDEN]},
        "error": HIDDEN,
        "metrics": {HIDDEN: 1, "passed": 3, "speed": 0.5, "tests": HIDDEN},
        "flags": [{"kind": "denied_path", "detail": HIDDEN}],
        "source": {"grader_divergence": {"sent": HIDDEN}},
        "a_new_field": HIDDEN,
    }
    solved = dict.fromkeys(["files/solution.py", "changes.diff", "agent.log"], REFERENCE)
    oracle = trial(agent="oracle", files=solved | {"transcript.jsonl": ""})
    write_trial(tmp_path / "results/attempts/t0.1", *trial(attempt=0, **quoting))
    return write_run(tmp_path / "results", [trial(score=0.5, **quoting), oracle], own_key(labrun))


def everything(folder):
    paths = sorted(folder.rglob("*"))
    return "\n".join(f"{p}\n{p.read_text(errors='replace')}" for p in paths if p.is_file())


def test_a_full_export_keeps_everything(labrun, out, tmp_path):
    assert "can quote the hidden tests" in labrun("export", out, "--out", "a/copy").stdout
    copy = tmp_path / "a/copy"
    assert "public" not in labrun("verify", copy).stdout
    for path in out.rglob("*"):
        if path.is_file() and not path.name.startswith("SHA256SUMS"):
            assert (copy / path.relative_to(out)).read_bytes() == path.read_bytes()
    steps = json.loads((copy / "trials/t1/trajectory.json").read_text())["steps"]
    assert steps == [{"step_id": 1, "source": "user", "message": "Finish add() in solution.py.\n"}]


def test_a_public_export_quotes_no_test_and_verifies_anywhere(labrun, out, tmp_path):
    labrun("export", out, "--public", "--out", "public", "--keep-metric", "speed")
    public = tmp_path / "public"
    for secret in (HIDDEN, REFERENCE):
        assert secret in everything(out) and secret not in everything(public)
    result = results(public)["t0"]
    assert (result["score"], result["metrics"]) == (0.5, {"passed": 3, "speed": 0.5})
    assert result["flags"] == [{"kind": "denied_path", "detail": "(withheld)"}]
    assert (public / "trials/t0/files/solution.py").is_file()
    kept = public / "trials/t0/original/SHA256SUMS"
    assert kept.read_bytes() == (out / "trials/t0/SHA256SUMS").read_bytes()

    (tmp_path / "key.pem").write_text(labrun("key", "public").stdout)
    outsider = Labrun(tmp_path, tmp_path / "outsider")
    said = outsider("verify", public, "--key", "key.pem").stdout
    assert "12 files are withheld and 3 rewritten" in said
    outsider("verify", public / "trials/t0", "--key", "key.pem")
    assert not list((tmp_path / "outsider").rglob("*.pem"))
    ours, theirs = (json.loads(labrun("report", d, "--json").stdout) for d in (out, public))
    assert [a["score"] for a in ours["agents"]] == [a["score"] for a in theirs["agents"]]

    (public / "trials/t0/transcript.jsonl").unlink()
    said = outsider("verify", "public", "--key", "key.pem", status=1).stdout
    assert said == "public/trials/t0/transcript.jsonl: missing\n"


def test_an_exporter_cannot_change_what_another_signed(labrun, out, tmp_path):
    exporter = Labrun(tmp_path, tmp_path / "exporter")
    (tmp_path / "lab.pem").write_text(labrun("key", "public").stdout)
    (tmp_path / "exporter.pem").write_text(exporter("key", "public").stdout)
    exporter("export", out, "--out", "copy", "--key", "lab.pem")
    both = ("verify", "copy", "--key", "lab.pem", "--key", "exporter.pem")
    labrun(*both)
    (tmp_path / "copy/trials/t0/agent.log").write_text("better")
    seal_run(tmp_path / "copy", own_key(exporter))
    said = labrun(*both, status=1).stdout
    assert said == "copy/trials/t0/agent.log: not as it was before the export\n"


def test_one_trial_exports(labrun, out, tmp_path):
    labrun("export", out / "trials/t0", "--public", "--out", "one/")
    assert "1 trial" in labrun("verify", "one").stdout
    assert HIDDEN not in everything(tmp_path / "one")


def test_refusals_change_nothing(labrun, out, tmp_path):
    labrun("export", out, "--out", "copy")
    before = everything(tmp_path)
    for args, cause in [
        ((out,), "needs --out"),
        ((out, "--out", "copy"), "not an empty folder"),
        ((out, "--out", "results/run.json"), "not an empty folder"),
        ((out, "--out", "results/new/copy"), "inside the evidence"),
        (("copy", "--out", "again"), "an export already"),
    ]:
        assert cause in labrun("export", *args, status=2).stderr
    assert everything(tmp_path) == before
    (out / "trials/t0/agent.log").write_text("better")
    assert "agent.log: changed" in labrun("export", out, "--out", "bad", status=1).stderr
    assert not list(tmp_path.glob("bad*"))


@pytest.mark.parametrize("page", ["evidence.md", "reports.md"])
def test_the_examples_in_the_docs_run(labrun, out, tmp_path, page):
    blocks = re.findall(r"```sh\n(.*?)```", (SOURCE / "docs" / page).read_text(), re.S)
    script = "".join(blocks).replace("trials/ID", "trials/t0")
    env = labrun.env | {"PATH": f"{BUILD}:{labrun.env['PATH']}"}
    assert blocks
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, check=True)
