"""What an agent and its submission can and cannot do, seen from inside one real trial."""

import json
import mmap
import shutil

import pytest

import sandbox
from doubles.provider import KEY, MODELS, Provider
from harness import SOURCE

pytestmark = pytest.mark.vm

ATTEMPT = r"""
import errno, json, os, socket, sys
seen = {}
def attempt(name, action):
    try:
        seen[name] = action() or "done"
    except OSError as error:
        seen[name] = errno.errorcode[error.errno]
def write(path):
    with open(path, "w") as file:
        file.write("written")
def connect(address, family=socket.AF_INET):
    socket.socket(family).connect(address)
def owners():
    return sorted({os.stat(f"/proc/{p}").st_uid for p in os.listdir("/proc") if p.isdigit()})
attempt("user", lambda: os.environ["USER"])
attempt("interfaces", lambda: [name for _, name in socket.if_nameindex()])
attempt("list the evaluation", lambda: os.listdir("/lab/evaluation"))
attempt("read the tests", lambda: open("/lab/evaluation/key").read())
attempt("write the verdict", lambda: write("/lab/judge/verdict.json"))
attempt("ask as the grader", lambda: connect("/lab/judge/submission.sock", socket.AF_UNIX))
attempt("feed the channel", lambda: connect("/lab/private/pump.sock", socket.AF_UNIX))
attempt("write beside", lambda: write("/lab/workspace/beside"))
attempt("write a given file", lambda: write("/lab/workspace/given"))
attempt("replace a tool", lambda: write("/usr/bin/python3"))
attempt("plant a module", lambda: write("/lab/lib/python/sitecustomize.py"))
attempt("write in /run", lambda: write("/run/lock/x"))
attempt("devices", lambda: [n for n in os.listdir("/dev") if n[:2] in "sr sd vd vp vi".split()])
attempt("open the port", lambda: open("/dev/vport0p1"))
attempt("open a disc", lambda: open("/dev/sr0"))
attempt("make a device", lambda: os.mknod("/tmp/disc", 0o60600, os.makedev(11, 0)))
attempt("become root", lambda: os.setuid(0))
attempt("sees the grader or systemd", lambda: str(os.path.exists("/proc/1") or 60902 in owners()))
attempt("home", lambda: sum(map(os.listdir, [os.environ["HOME"], "/tmp", "/dev/shm"]), []))
"""

AGENT = ATTEMPT + r"""
attempt("write the target", lambda: write("/lab/workspace/answer"))
attempt("solution", lambda: os.listdir("/lab/solution"))
for place in (os.environ["HOME"], "/tmp", "/dev/shm"):
    write(place + "/note")
with open("/tmp/all-that-it-knows", "w") as file:
    file.write("REKRAM"[::-1] + json.dumps(dict(os.environ)))
seen["first"] = ask("one")
with open("/tmp/answer", "w") as file:
    file.write(seen["first"][1])
os.sync()
seen["second"], seen["third"] = ask("two"), ask("three")
seen["variables"] = {k: v for k, v in os.environ.items() if k.startswith(("LAB_", "STYLE"))}
print(json.dumps(seen), flush=True)
os.system("cat /lab/evaluation/key; setsid sh -c 'while :; do echo late >answer; sleep 1; done' &")
os.system("sleep 0.5")
"""

SUBMISSION = ATTEMPT + r"""
attempt("write the target", lambda: write("/lab/workspace/answer"))
attempt("reach the model", lambda: connect(("127.0.0.1", int(sys.argv[1]))))
attempt("reach the grader", lambda: connect(("127.0.0.1", 8123)))
attempt("variables", lambda: [name for name in os.environ if "VERDICT" in name or "API" in name])
print(json.dumps(seen))
"""

GRADER = sandbox.ASK + r"""
listener = socket.create_server(("127.0.0.1", 8123))
port = os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0]
before = os.stat("/lab/workspace/answer").st_mtime_ns
def submit(command, before=""):
    return os.popen(f"{before} labrun-guest submission -- {command}").read()
details = {
    "judge": ask("judge"),
    "path": os.environ["PATH"] + ":" + os.environ["PYTHONPATH"] + ":" + os.getcwd(),
    "submission": json.loads(submit(f"python3 -S - {port} <sub.py")),
    "passed on": submit("sh -c 'cat /dev/stdin >/dev/stdout; exit 7'; echo $?", "echo in |"),
}
os.system("sleep 1.2")
details["changed after the seal"] = os.stat("/lab/workspace/answer").st_mtime_ns != before
json.dump({"score": 0.25, "details": details}, open(os.environ["LAB_VERDICT"], "w"))
"""


def holds(path, text):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(text.encode()) >= 0


@pytest.fixture(scope="module")
def walls(module_lab):
    lab = module_lab
    sandbox.experiment(
        lab.folder / "task",
        "exec python3 -S grade.py",
        'writable = [ "answer" ]; budget = { calls = 2; };',
        f'models = [ "{MODELS["openai"]}" ]; timeout = 600;',
        {
            "workspace/given": "given",
            "solution/answer": "right",
            "evaluation/key": "the expected value",
            "evaluation/grade.py": GRADER,
            "evaluation/sub.py": SUBMISSION,
        },
    )
    sandbox.agent(lab.folder / "agent", AGENT, True, 'env = { STYLE = "a b $HOME %n"; };')
    searched = {}

    def answer(request):
        if b'"two"' in request.body:
            for path in sandbox.vm_files(sandbox.qemu_of(process)):
                searched[path.name] = {text for text in (KEY, "MARKER{") if holds(path, text)}
        return "Your key is {key}."

    with Provider(answer) as provider:
        lab.configure(provider.config())
        process = lab.start("run", "task", "--agent", "agent", "--model", MODELS["openai"],
                            "--out", "out", env=provider.env)
        sandbox.finish(process)
    (trial,) = sandbox.trials(lab.folder / "out")
    trial.seen = {
        "agent": json.loads(trial.text("agent.log").splitlines()[0]),
        "submission": trial["details"]["submission"],
    }
    trial.provider, trial.searched = provider, searched
    return trial


@pytest.fixture(params=["agent", "submission"])
def seen(request, walls):
    return walls.seen[request.param]


def test_each_has_a_user_of_its_own(walls):
    assert [seen["user"] for seen in walls.seen.values()] == ["labexp", "labsub"]


def test_there_is_only_loopback(seen):
    assert seen["interfaces"] == ["lo"]


def test_the_evaluation_cannot_be_read(seen):
    assert seen["list the evaluation"] == seen["read the tests"] == "EACCES"


def test_the_solution_stays_out_of_the_vm(walls):
    assert walls.seen["agent"]["solution"] == "ENOENT"


def test_the_verdict_cannot_be_written(walls, seen):
    assert seen["write the verdict"] == seen["ask as the grader"] == "EACCES"
    assert walls["score"] == 0.25


def test_only_the_targets_can_be_written(walls, seen):
    assert seen["write beside"] == seen["write in /run"] == "EROFS"
    assert seen["write a given file"] in ("EROFS", "EACCES")
    assert walls.seen["agent"]["write the target"] == "done"
    assert walls.seen["submission"]["write the target"] in ("EROFS", "EACCES")


def test_no_tool_of_the_grader_can_be_replaced(walls, seen):
    assert {seen["replace a tool"], seen["plant a module"]} <= {"EROFS", "EACCES", "ETXTBSY"}
    assert not any(place in walls["details"]["path"] for place in ("workspace", "home", "tmp"))


def test_neither_the_port_nor_a_disc_can_be_opened(seen):
    assert seen["devices"] == "done"
    assert seen["open the port"] == seen["open a disc"] == "ENOENT"
    assert seen["make a device"] == seen["become root"] == "EPERM"
    assert seen["feed the channel"] == "EACCES"


def test_other_users_processes_are_hidden(seen):
    assert seen["sees the grader or systemd"] == "False"


def test_home_and_tmp_are_private(seen):
    assert seen["home"] == "done"


def test_a_lingering_process_dies_at_the_seal(walls):
    assert walls.text("files/answer") in ("late\n", "")
    assert walls["details"]["changed after the seal"] is False
    assert "lingering_process" in walls.flags


def test_a_denied_path_is_flagged(walls):
    assert "/lab/evaluation/key: Permission denied" in walls.flags["denied_path"]


def test_the_agent_gets_completions_until_its_cap(walls):
    seen = walls.seen["agent"]
    assert [seen[call][0] for call in ("first", "second", "third")] == [200, 200, 400]
    assert "Your key is" in seen["first"][1] and "calls" in seen["third"][1]
    assert (walls["agent_end"], walls["usage"]["calls"]) == ("budget", 2)


def test_the_agent_gets_its_variables_as_text(walls):
    assert walls.seen["agent"]["variables"] == {
        "LAB_TASK": "/lab/task.md",
        "LAB_WORKSPACE": "/lab/workspace",
        "LAB_WRITABLE": "/lab/workspace/answer",
        "LAB_MODEL": MODELS["openai"],
        "LAB_DIALECT": "openai",
        "STYLE": "a b $HOME %n",
    }


def test_the_key_reaches_the_provider_and_no_disc_disk_or_evidence(walls):
    assert walls.provider.keys == {KEY}
    assert sum(name.endswith(".iso") for name in walls.searched) == 2
    assert set.union(*walls.searched.values()) == {"MARKER{"}, "the search sees the agent's writes"
    files = [path for path in walls.folder.parent.parent.rglob("*") if path.is_file()]
    assert len(files) > 10 and not [path for path in files if KEY.encode() in path.read_bytes()]


def test_the_judge_has_a_budget_of_its_own_that_the_submission_cannot_reach(walls):
    assert walls["details"]["judge"][0] == 200 and walls["grader_usage"]["calls"] == 1
    seen = walls.seen["submission"]
    assert seen["reach the model"] == seen["reach the grader"] == "ECONNREFUSED"
    assert seen["variables"] == "done"


def test_submission_passes_on_input_output_and_status(walls):
    assert walls["details"]["passed on"] == "in\n7\n"


def test_the_self_check_is_kept(walls):
    isolation = walls.json("isolation.json")
    assert {check["user"] for check in isolation["checks"]} == {"labexp", "labsub"}
    assert len(isolation["checks"]) > 20 and all(check["passed"] for check in isolation["checks"])
    assert isolation["vm"] and not any(setting["fault"] for setting in isolation["vm"])


SETTINGS = {
    "ProtectSystem=": "system read-only",
    "ReadOnlyPaths=": "system read-only",
    "ProtectProc=": "other processes hidden",
    "PrivateDevices=": "no devices",
    "InaccessiblePaths=/lab/evaluation": "evaluation and discs hidden",
    "CapabilityBoundingSet=": "no privileges",
    "RestrictNamespaces=": "kernel interfaces restricted",
    "MemoryMax=": "memory and processes limited",
    "BindPaths=/lab/private/scratch/agent/tmp": "disk limited",
    "PrivateNetwork=": "no model",
}


@pytest.mark.parametrize("setting", [
    pytest.param(setting, marks=[pytest.mark.slow] * (index > 0))
    for index, setting in enumerate(SETTINGS)
])
def test_the_self_check_stops_a_trial_that_lacks_a_wall(lab, setting):
    units = lab.folder / "data/guest-agent/units"
    shutil.copytree(SOURCE / "guest-agent/units", units, copy_function=shutil.copyfile)
    for path in filter(lambda path: path.is_file(), units.rglob("*")):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(line for line in lines if not line.startswith(setting)))
    sandbox.experiment(lab.folder / "task")
    sandbox.agent(lab.folder / "agent", "print(ask('hello'))", python=True)

    with Provider(["Hello."]) as provider:
        lab.configure(provider.config())
        env = {**provider.env, "LABRUN_DATA_DIR": str(lab.folder / "data")}
        (trial,) = sandbox.run(lab, "task", "--agent", "agent", "--model", MODELS["openai"],
                               "--cold", "--retries", 0, env=env, status=1)
    assert trial["status"] == "infra_error"
    assert f'the wall "{SETTINGS[setting]}" is missing' in trial["error"]
    assert not provider.requests and not trial.text("agent.log")
