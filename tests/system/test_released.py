"""What a release stored opens in every later one. The files of tests/data/released never change."""

import json
import shutil

import pytest

import sandbox
from harness import SOURCE


@pytest.fixture(params=sorted(SOURCE.glob("tests/data/released/*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored", copy_function=shutil.copyfile)


def test_evidence_verifies_and_reports(labrun, stored):
    labrun("verify", stored / "run", "--key", stored / "public.pem")
    _, row = labrun("report", stored / "run", "--csv").stdout.splitlines()
    assert "scripted-openai" in row and "scored" in row


def test_a_ledger_keeps_what_was_spent(labrun, stored):
    state = labrun.folder / "home/state/labrun"
    state.mkdir(parents=True)
    shutil.copy(stored / "ledger.sqlite", state)
    total = json.loads(labrun("spend", "--json", "--since", "2026-01-01").stdout)["total"]
    assert (total["calls"], total["tokens"], total["usd"]) == (1, 29, 6.4e-05)


def test_a_lock_is_still_read(labrun, stored):
    for packages, status in (('"python3-pytest"', 0), ('"gcc"', 2)):
        settings = f'writable = [ "a" ]; packages = [ {packages} ];'
        task = sandbox.experiment(labrun.folder / "task", settings=settings)
        shutil.copy(stored / "packages.lock", task)
        labrun("check", "task", status=status)
