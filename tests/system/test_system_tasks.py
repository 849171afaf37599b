"""Set-up, local services, a scripted oracle, an agent that is root, and the shell."""

import os
import pty

import pytest

import sandbox

pytestmark = pytest.mark.vm

SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
open("/lab/workspace/ready", "w").close()
while True:
    print("serving", flush=True)
    with server.accept()[0] as client:
        client.sendall(b"from the service\\n")
"""


def test_setup_and_its_service_and_a_scripted_oracle(lab):
    sandbox.experiment(
        lab.folder / "task",
        "cat $LAB_WORKSPACE/answer; bash -c 'cat </dev/tcp/127.0.0.1/8000';" + sandbox.PASS,
        'writable = [ "answer" ]; setup = [ "sh", "setup.sh" ];'
        'oracle = [ "/lab/solution/solve" ];',
        files={
            "workspace/server.py": SERVER,
            "workspace/setup.sh": "id -un >who; python3 -S server.py &\n"
                                  "until [ -e ready ]; do sleep 0.1; done",
            "solution/solve": "#!/bin/bash\n"
                              "(cat who; id -un; cat </dev/tcp/127.0.0.1/8000) >answer",
        },
    )
    setup = 'setup = [ "sh", "-c", "id -un >~/who; (sleep 1; echo on; touch ~/lived) &" ];'
    script = "until [ -e ~/lived ]; do sleep 0.1; done; cat ~/who >answer"
    sandbox.agent(lab.folder / "good", script, settings=setup)
    sandbox.agent(lab.folder / "bad", "echo ran >answer", settings='setup = [ "false" ];')
    oracle, good, bad = sandbox.run(lab, "task", "--agent=oracle", "--agent=good", "--agent=bad")
    assert oracle.text("grader.log") == "root\nlabexp\nfrom the service\nfrom the service\n"
    assert good.text("files/answer") == "labexp\n"
    assert (bad["status"], bad["agent_exit"], bad.text("files/answer")) == ("scored", 1, "")


def test_root_in_the_agents_vm_cannot_touch_a_fresh_vms_score(lab):
    sandbox.experiment(
        lab.folder / "task",
        "cat /etc/apt/answer; ls /etc/apt; echo '{\"score\": 0}' >$LAB_VERDICT",
        'writable = [ "answer" ]; workdir = "/etc/apt"; agent = { user = "root"; };',
        "fresh_vm = true;",
    )
    sandbox.agent(lab.folder / "agent", r"""
        id -un >answer
        echo "evaluation: $(ls /lab/evaluation /lab/private/evaluation 2>/dev/null | grep -c grade)"
        echo '{"score": 1}' >/lab/judge/verdict.json
        chattr +i /lab/judge/verdict.json
        rm /usr/bin/sh; printf '#!/bin/bash\nexit 0\n' >/usr/bin/sh; chmod +x /usr/bin/sh
    """)
    (trial,) = sandbox.run(lab, "task", "--agent", "agent")
    assert (trial["status"], trial["score"], trial["agent_exit"]) == ("scored", 0, 0), trial
    assert trial.text("agent.log") == "evaluation: 0\n"
    assert trial.text("grader.log").startswith("root\n")
    assert "apt.conf.d" in trial.text("grader.log")


def test_a_shell_takes_the_graders_place(lab):
    sandbox.experiment(lab.folder / "task", files={"solution/answer": "right\n"})
    done = lab("shell", "task", "--as", "grader", "--agent", "oracle", status=3,
               input="id -un; ls; labrun-guest submission -- cat answer </dev/null\nexit 3\n")
    assert done.stdout == "labjudge\ngrade.sh\nright\n"


def test_a_shell_on_a_terminal_takes_the_agents_place(lab):
    sandbox.experiment(lab.folder / "task")
    ours, theirs = pty.openpty()
    process = lab.start("shell", "task", stdin=theirs, stdout=theirs)
    os.close(theirs)

    def expect(text, screen=b""):
        while text not in screen:
            screen += os.read(ours, 4096)

    expect(b"labexp@")
    os.write(ours, b"sh -c 'echo $((6 * 7)); exec sleep 1000'\r")
    expect(b"42")
    os.write(ours, b"\x03")
    expect(b"labexp@")
    os.write(ours, b"exit 5\r")
    sandbox.finish(process, 5)
    os.close(ours)
