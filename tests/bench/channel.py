"""What the channel adds to a model call: the same calls from a VM and straight to a relay."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import sandbox  # noqa: E402
from doubles.provider import MODELS, Provider  # noqa: E402
from harness import BUILD, KEPT, Labrun  # noqa: E402

CALLER = r"""
import time
def timed(text):
    began = time.perf_counter()
    assert ask(text)[0] == 200
    return 1000 * (time.perf_counter() - began)
print(json.dumps({"small": [timed("x" * 1000) for _ in range(50)],
                  "4 MB": [timed("x" * (4 << 20)) for _ in range(3)]}))
"""
CAPS = {"calls": 999, "tokens": 999000000, "usd": 999}


def from_a_vm(lab, provider, stream):
    lab.configure(provider.config() + f"backends = {{ libvirt = {{ stream = {stream}; }}; }};")
    (trial,) = sandbox.run(lab, "task", "--agent", "agent", "--model", MODELS["openai"],
                           out=f"out-{stream}")
    return trial.json("agent.log")


def from_the_host(lab, provider):
    command = [BUILD / "labrun-relay", "--config", lab.configure(provider.config()), "--private",
               "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=lab.env, stdin=-1, stdout=-1, text=True) as relay:
        url = "http://" + relay.stdout.readline().split()[1]
        request = json.dumps({"models": [MODELS["openai"]], **CAPS})
        grant = json.loads(subprocess.check_output(["curl", "-sS", f"{url}/grants", "-d", request]))
        env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": grant["token"],
               "LAB_MODEL": MODELS["openai"]}
        caller = [sys.executable, "-c", sandbox.ASK + CALLER]
        return json.loads(subprocess.check_output(caller, env=env))


def main():
    with tempfile.TemporaryDirectory() as folder, Provider(["Hello."]) as provider:
        lab = Labrun(folder, KEPT)
        lab.env.update(provider.env)
        budget = " ".join(f"{name} = {value};" for name, value in CAPS.items())
        settings = f'writable = ["a"]; budget = {{ {budget} }};'
        sandbox.experiment(lab.folder / "task", settings=settings)
        sandbox.agent(lab.folder / "agent", CALLER, python=True)
        rows = {
            "the host, with no channel": from_the_host(lab, provider),
            "a VM, second serial port": from_a_vm(lab, provider, "true"),
            "a VM, guest agent": from_a_vm(lab, provider, "false"),
        }
    print(f"{'median ms, called from':28}{'1 KB':>9}{'added':>9}{'4 MB':>9}")
    direct = statistics.median(next(iter(rows.values()))["small"])
    for name, times in rows.items():
        small, large = (statistics.median(times[size]) for size in ("small", "4 MB"))
        print(f"{name:28}{small:9.1f}{small - direct:9.1f}{large:9.0f}")


if __name__ == "__main__":
    main()
