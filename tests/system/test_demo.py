"""scripts/demo, and what a public export of its real evidence shows."""

import re
import shutil
import subprocess

import pytest

from doubles.provider import KEY, Provider
from harness import BUILD, SOURCE, Labrun, results, write_tree

pytestmark = pytest.mark.vm


def demo(lab, env):
    """Run it in a copy of the tree, where the machine is set up and labrun is built already."""
    tree = lab.folder / "tree"
    write_tree(tree, dict.fromkeys(["scripts/setup", "scripts/build"], "#!/bin/sh\n"))
    shutil.copy(SOURCE / "scripts/demo", tree / "scripts")
    for name in ("examples", "tests"):
        (tree / name).symlink_to(SOURCE / name)
    env = lab.env | env | {"LABRUN_BUILD": str(BUILD)}
    done = subprocess.run(tree / "scripts/demo", env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1].startswith("Evidence verified: 1 trial")
    (out,) = tree.glob("results/demo-*[0-9]")
    (result,) = results(out).values()
    return done, out, result


def test_with_no_key_it_says_that_the_model_is_scripted(lab):
    done, out, result = demo(lab, {})
    assert "SCRIPTED" in done.stderr and re.search(r"1/1 +1\.000", done.stdout)
    assert (result["score"], result["model"]) == (1, "scripted-openai")
    assert "calls write_file" in lab("report", *out.glob("trials/*")).stdout


def test_with_a_key_it_uses_that_provider_and_a_failure_can_be_published(lab, tmp_path):
    with Provider(["I give up."]) as provider:
        env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": provider.url + "/v1"}
        done, out, result = demo(lab, env)
        assert provider.keys == {KEY}
    assert "SCRIPTED" not in done.stderr
    assert (result["score"], result["model"]) == (0, "gpt-5-mini")

    lab("export", out, "--public", "--out", "public")
    (tmp_path / "key.pem").write_text(lab("key", "public").stdout)
    Labrun(tmp_path, tmp_path / "outsider")("verify", "public", "--key", "key.pem")

    def text(folder):
        return "".join(p.read_text(errors="replace") for p in folder.rglob("*") if p.is_file())

    tests = (SOURCE / "examples/experiments/two-sum/evaluation/tests.py").read_text()
    hidden = [line.strip() for line in tests.splitlines() if len(line.strip()) > 12]
    assert any(line in text(out) for line in hidden)
    assert [line for line in hidden if line in text(tmp_path / "public")] == []
