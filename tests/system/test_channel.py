"""Model calls from a real guest, over each carrier."""

import hashlib
import json

import pytest

import sandbox
from doubles.provider import MODELS, Provider, Reply

pytestmark = pytest.mark.vm

AGENT = r"""
import threading
def stream(text):
    body = json.dumps({"model": os.environ["LAB_MODEL"], "stream": True,
                       "messages": [{"role": "user", "content": text}]}).encode()
    link = socket.socket()
    link.connect(("127.0.0.1", int(os.environ["ANTHROPIC_BASE_URL"].split(":")[2])))
    link.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nConnection: close\r\n"
                 b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    return link
seen = {"large": ask("\N{GRINNING FACE}" + "0123456789abcdef" * (SIZE // 16))}

stalled, first = stream("stall"), b""
while b"data:" not in first:
    first += stalled.recv(65536)
seen["before the end"] = b"[DONE]" not in first
ask("release")
seen["whole"] = stalled.makefile("rb").read().decode()
seen["cut"] = stream("cut").makefile("rb").read().decode()

answers = {}
def call(i):
    answers[i] = ask(f"number {i}")
threads = [threading.Thread(target=call, args=[i]) for i in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
seen["parallel"] = [answers[i][1] for i in range(8)]

big = socket.create_connection(stalled.getpeername())
big.sendall(b"POST /v1/messages HTTP/1.1\r\nContent-Length: 33554433\r\n\r\n" + bytes(33554433))
seen["too large"] = big.recv(100).split()[1].decode()
print(json.dumps(seen))
"""

SIZE = 4 << 20


# The Proxmox tests use the guest agent's carrier in every run.
@pytest.fixture(scope="module", params=["true", pytest.param("false", marks=pytest.mark.slow)],
                ids=["stream", "guest agent"])
def seen(request, module_lab):
    lab = module_lab
    budget = "budget = { calls = 99; tokens = 99000000; usd = 99; };"
    sandbox.experiment(lab.folder / "task", settings='writable = [ "answer" ];' + budget)
    sandbox.agent(lab.folder / "agent", AGENT.replace("SIZE", str(SIZE)), python=True)

    def answer(call):
        text = call.json["messages"][0]["content"]
        if text == "release":
            provider.release()
        faults = {"stall": {"stall_after": 2}, "cut": {"cut_after": 2}}.get(text, {})
        return Reply(hashlib.sha256(text.encode()).hexdigest(), **faults)

    with Provider(answer) as provider:
        stream = f"backends = {{ libvirt = {{ stream = {request.param}; }}; }};"
        lab.configure(provider.config() + stream)
        (trial,) = sandbox.run(lab, "task", "--agent", "agent", "--model", MODELS["openai"],
                               out=request.param, env=provider.env)
    assert trial["agent_exit"] == 0, trial
    return json.loads(trial.text("agent.log"))


def test_a_request_of_4_mb_arrives_whole(seen):
    sent = "\N{GRINNING FACE}" + "0123456789abcdef" * (SIZE // 16)
    assert hashlib.sha256(sent.encode()).hexdigest() in seen["large"][1]


def test_a_stream_is_passed_on_as_it_comes(seen):
    assert seen["before the end"] and "[DONE]" in seen["whole"]
    assert seen["whole"].endswith("0\r\n\r\n")


def test_a_cut_stream_does_not_look_whole(seen):
    assert "[DONE]" not in seen["cut"]


def test_parallel_calls_get_their_own_answers(seen):
    for i, answer in enumerate(seen["parallel"]):
        assert hashlib.sha256(f"number {i}".encode()).hexdigest() in answer


def test_a_request_past_the_limit_is_refused(seen):
    assert seen["too large"] == "413"
