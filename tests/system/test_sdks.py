"""The makers' own SDKs, unchanged, through the relay to the scripted provider."""

import json
import os
import subprocess

import pytest

import npm
from doubles.provider import KEY, MODELS, Reply, Tool
from harness import SOURCE
from relay_rig import Rig

SDKS = ("openai@7.79.0", "@anthropic-ai/sdk@1.25.0", "@google/genai@3.6.1")
CALLS = 6

pytestmark = pytest.mark.skipif(npm.node_version() < 20, reason="needs Node.js 20 and npm")


def script(request):
    if b"It rains in Oslo." in request.body:
        return "Take a coat."
    if "tools" in request.json:
        return Reply("I will look.", tools=[Tool("weather", {"city": "Oslo"})])
    return "Hello, \N{GLOBE WITH MERIDIANS}!"


def agent_environment(port, token):
    return {
        "PATH": os.environ["PATH"],
        "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}",
        "GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{port}",
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), token),
    }


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_an_sdk_completes_plain_streamed_and_tool_calls(labrun, dialect):
    model = MODELS[dialect.partition("-")[0]]
    folder = npm.install(*SDKS)
    with Rig(labrun, script) as rig:
        grant = rig.grant(calls=CALLS)
        done = subprocess.run(
            ["node", "--input-type=module", "-", dialect, model],
            input=(SOURCE / "tests/system/sdks.mjs").read_text(),
            cwd=folder,
            env=agent_environment(rig.port, grant.token),
            capture_output=True,
            text=True,
            timeout=300,
        )
        provider, spent, transcript = rig.provider, grant.close(), grant.transcript()

    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["plain"] == "Hello, \N{GLOBE WITH MERIDIANS}!"
    assert len(seen["streamed"]) == 3 and "".join(seen["streamed"]) == seen["plain"]
    assert seen["tools"] == seen["streamed_tools"] == "Take a coat."
    if not dialect.startswith("openai"):
        assert seen["count"] > 0

    assert seen["refusal"]["status"] == 400 and "calls" in seen["refusal"]["message"]
    refusals = [line for line in transcript if line["refusal"]]
    assert len(refusals) == 1, "the SDK must not retry a refusal"

    assert provider.keys == {KEY}
    assert {request.dialect for request in provider.requests} == {dialect}
    assert (spent["calls"], spent["tokens"]) == (CALLS, provider.billed.tokens)
    assert spent["usd"] == pytest.approx(provider.billed.usd)
