"""labrun key set, list and rm, against a real Secret Service on a bus of the test's own."""

import os
import pty
import shutil
import signal
import subprocess
import termios

import pytest

from doubles.provider import KEY
from relay_rig import Rig

TOOLS = ("dbus-daemon", "gdbus", "gnome-keyring-daemon", "secret-tool")
needs_keyring = pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {TOOLS}")

# No service is started on demand, so the only keyring is the test's.
BUS = """<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
</policy></busconfig>"""


@pytest.fixture
def keyed(labrun, tmp_path):
    """labrun with an empty, unlocked keyring."""
    (tmp_path / "bus.conf").write_text(BUS)
    command = ["dbus-daemon", "--config-file", tmp_path / "bus.conf", "--print-address"]
    bus = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    labrun.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
    labrun.env |= dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"), str(tmp_path))
    command = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
    keyring = subprocess.Popen(command, stdin=subprocess.PIPE, env=labrun.env)
    try:
        keyring.stdin.write(b"password")
        keyring.stdin.close()
        command = ["gdbus", "wait", "--session", "--timeout", "60", "org.freedesktop.secrets"]
        subprocess.run(command, env=labrun.env, check=True)
        yield labrun
    finally:
        for process in (keyring, bus):
            process.terminate()
            process.wait()


def key_that_the_provider_sees(labrun, name):
    with Rig(labrun, key=f"keychain:{name}") as rig:
        assert rig.grant().call().status == 200
    return rig.provider.requests[0].key


@needs_keyring
def test_a_key_is_stored_replaced_listed_used_and_removed(keyed):
    assert keyed("key", "list").stdout == ""
    keyed("key", "set", "work", input="an-older-key")
    stored = keyed("key", "set", "work", input=f"\ufeff{KEY}\r\n")
    keyed("key", "set", "home", input="another-key\n")
    assert "keychain:work" in stored.stderr and KEY not in stored.stdout + stored.stderr

    listed = keyed("key", "list")
    assert (listed.stdout, listed.stderr) == ("home\nwork\n", "")
    assert key_that_the_provider_sees(keyed, "work") == KEY

    keyed("key", "rm", "work")
    assert keyed("key", "list").stdout == "home\n"
    assert 'no key named "work"' in keyed("key", "rm", "work", status=2).stderr


def start_at_a_terminal(labrun):
    ours, theirs = pty.openpty()
    process = labrun.start("key", "set", "typed", stdin=theirs)
    assert process.stderr.read(len("Paste")) == "Paste"
    assert not termios.tcgetattr(theirs)[3] & termios.ECHO
    return process, os.fdopen(ours, "wb", 0), os.fdopen(theirs, "rb")


@needs_keyring
def test_a_typed_key_is_not_shown(keyed):
    process, keyboard, terminal = start_at_a_terminal(keyed)
    keyboard.write(KEY.encode() + b"\n")
    assert process.wait(timeout=120) == 0
    assert termios.tcgetattr(terminal)[3] & termios.ECHO
    assert key_that_the_provider_sees(keyed, "typed") == KEY


def test_ctrl_c_gives_the_terminal_its_echo_back(labrun):
    process, _keyboard, terminal = start_at_a_terminal(labrun)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=120) == 1
    assert termios.tcgetattr(terminal)[3] & termios.ECHO


@pytest.mark.parametrize(
    "words, given, message",
    [
        (["work", KEY], "", "standard input"),
        (["work"], "\n", "empty"),
        (["work"], f"{KEY}\n{KEY}\n", "one line"),
        (["work"], KEY + "x" * 8192, "limit of 8192"),
        (["two words"], KEY, "letters, digits"),
    ],
    ids=["as-an-argument", "empty", "two-lines", "too-long", "bad-name"],
)
def test_a_bad_key_is_refused_and_never_quoted(labrun, words, given, message):
    errors = labrun("key", "set", *words, input=given, status=2).stderr
    assert message in errors and KEY not in errors
