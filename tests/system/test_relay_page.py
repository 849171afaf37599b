"""docs/relay.md agrees with the relay."""

import re

import pytest

from harness import SOURCE
from relay_rig import Relay, Rig

PAGE = (SOURCE / "docs/relay.md").read_text()


def quoted_words(heading):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return set(re.findall(r"`(\w+)`", section))


@pytest.mark.parametrize("example", re.findall(r"```\n(relay = .*?)```", PAGE, re.S))
def test_an_example_config_is_taken(labrun, example):
    labrun.configure(example)
    with Relay(labrun) as relay:
        assert relay.admin("GET", "/info").json["prices"] in PAGE


def test_each_setting_is_on_the_page():
    table = (SOURCE / "common/relay-config.c").read_text()
    names = re.findall(r'(?:\.name = |TOKENS\()"(\w+)"', table)
    names += [f"{kind}_usd_per_mtok" for kind in re.findall(r'RATE\("(\w+)"', table)]
    assert len(names) > 30 and not [name for name in names if not re.search(rf"\b{name}\b", PAGE)]


def test_each_field_is_on_the_page(labrun):
    with Rig(labrun) as rig:
        grant = rig.grant()
        grant.call()
        assert set(grant.close()) <= quoted_words("Routes for a controller")
        assert set(grant.transcript()[0]) <= quoted_words("transcript.jsonl")
