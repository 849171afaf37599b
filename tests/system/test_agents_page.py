"""The examples in docs/agents.md work as they are written."""

import re
import shlex
import subprocess
import sys

import pytest

from doubles.provider import KEY, Provider, load_script
from harness import SOURCE, results, write_tree

PAGE = (SOURCE / "docs/agents.md").read_text()
SOLUTION = load_script(SOURCE / "tests/doubles/two-sum.json")[0].tools[0].arguments["content"]

pytestmark = pytest.mark.vm


def commands(lab, heading):
    """The shell lines under a heading, as words, for a folder that looks like the checkout."""
    for name in ("examples", "tests"):
        (lab.folder / name).symlink_to(SOURCE / name)
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.S)).replace("\\\n", "")
    return [shlex.split(line) for line in script.splitlines()]


def scores(folder):
    return [result["score"] for result in results(folder).values()]


def test_the_smallest_agent(lab):
    write_tree(lab.folder, dict(re.findall(r"`(one-shot/.*?)`:\n```\w*\n(.*?)```", PAGE, re.S)))
    with Provider([SOLUTION]) as provider:
        for words in commands(lab, "The smallest agent"):
            lab(*words[1:], env={"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": provider.url + "/v1"})
    assert scores(lab.folder / "results") == [1]


def test_trying_an_agent_for_free(lab):
    serve, run = commands(lab, "Trying an agent for free")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *serve[1:]], cwd=lab.folder, **pipes) as provider:
        assert provider.stdout.readline().startswith(b"ready http://127.0.0.1:")
        lab(*run[1:])
    assert scores(lab.folder / "free") == [1]
