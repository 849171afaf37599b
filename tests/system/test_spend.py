"""labrun spend shows what the provider billed."""

import json

import pytest

from doubles.provider import MODELS, Reply
from relay_rig import Rig

# $0.0006 a call.
REPLY = Reply("Hello.", input_tokens=100, output_tokens=50)


def spend(labrun, runs, script=(REPLY,)):
    with Rig(labrun, script, relay="budget = { usd_per_day = 50; };") as rig:
        for run in runs:
            grant = rig.grant(run=run)
            assert grant.call().status == 200
            grant.close()


def report(labrun, *options):
    return json.loads(labrun("spend", "--json", *options).stdout)


def test_with_no_ledger_nothing_has_been_spent(labrun):
    assert labrun("spend").stdout == "Nothing has been spent.\n"
    assert report(labrun)["total"] == {"calls": 0, "tokens": 0, "usd": 0, "reserved_usd": 0}


def test_rows_and_totals_are_the_bill(labrun):
    spend(labrun, ["first", "second", "first"])
    by_run = report(labrun, "--by", "run")
    assert {row["run"]: row["usd"] for row in by_run["rows"]} == {"first": 0.0012, "second": 0.0006}
    assert by_run["total"] == {"calls": 3, "tokens": 450, "usd": 0.0018, "reserved_usd": 0}
    assert by_run["usd_per_day"] == 50
    by_model = report(labrun, "--by", "model")
    assert by_model["rows"] == [{"model": MODELS["openai"], **by_run["total"]}]

    lines = labrun("spend").stdout.splitlines()
    table = lines[: lines.index("")]
    assert table[0].split() == ["day", "run", "model", "calls", "tokens", "USD"]
    assert table[-1].split() == ["total", "3", "450", "0.001800"]
    assert len({len(line) for line in table}) == 1
    assert lines[-1].endswith("of a cap of $50.")

    first_day = report(labrun)["rows"][0]["day"]
    assert report(labrun, "--since", first_day)["total"]["calls"] == 3
    assert report(labrun, "--since", "2999-01-01")["rows"] == []


def test_a_call_with_no_usage_is_shown_at_its_reservation(labrun):
    spend(labrun, ["first"], [Reply("Hello.", usage=False)])
    total = report(labrun)["total"]
    assert total["reserved_usd"] == total["usd"] > 0
    assert "whose usage never came" in labrun("spend").stdout


@pytest.mark.parametrize(
    "option, value",
    [("--since", "2026-02-30"), ("--since", "monday"), ("--since", "2026-1-1"), ("--by", "week")],
)
def test_a_bad_option_is_named(labrun, option, value):
    errors = labrun("spend", option, value, status=2).stderr
    assert option in errors and value in errors
