"""A libvirt session daemon that keeps all it has in one folder."""

import contextlib
import subprocess
import time


class Daemon:
    def __init__(self, folder, user):
        self.socket = folder / "run/libvirt/libvirt-sock"
        self.uri = f"qemu+unix:///session?socket={self.socket}"
        env = {"PATH": "/usr/sbin:/usr/bin", "XDG_RUNTIME_DIR": str(folder / "run")}
        env["HOME"] = env["XDG_CONFIG_HOME"] = str(folder)
        self.options = {"env": env, "cwd": folder, **user}

    def run(self, *command, **options):
        """Run a command as the daemon's user, and return its output."""
        return subprocess.check_output(list(map(str, command)), **self.options, **options)

    def virsh(self, *words):
        return self.run("virsh", "-q", "-c", self.uri, *words)


@contextlib.contextmanager
def session_daemon(folder, **user):
    """Sockets lie deep in the folder, so its path must be short. user must not be root."""
    daemon = Daemon(folder, user)
    daemon.run("mkdir", "-p", "run", "libvirt")
    (folder / "libvirt/qemu.conf").write_text('stdio_handler = "file"\n')
    process = subprocess.Popen(["libvirtd"], stderr=subprocess.DEVNULL, **daemon.options)
    try:
        while not daemon.socket.exists():
            assert process.poll() is None, "libvirtd ended"
            time.sleep(0.05)
        yield daemon
    finally:
        process.terminate()
        process.wait()
