"""A backend whose VMs are Python objects (see guest.py), so that a trial takes milliseconds.

    with Wire(labrun, guest=MyGuest) as wire:       # writes the config; extra text can follow
        labrun("run", ...)
"""

import contextlib
import functools
import socketserver
import subprocess
import tempfile
import threading

from doubles.guest import Guest
from harness import SOURCE


@functools.cache
def plugin_folder():
    folder = tempfile.TemporaryDirectory(prefix="wire")
    source = SOURCE / "tests/doubles/backend-wire.c"
    plugin = f"{folder.name}/labrun-backend-wire.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{SOURCE}", source, "-o", plugin], check=True)
    return folder


class Wire(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 256

    def __init__(self, labrun, guest=Guest, config="", settings=""):
        self.folder = tempfile.TemporaryDirectory(prefix="wire")
        self.guest = guest
        path = f"{self.folder.name}/socket"
        super().__init__(path, socketserver.BaseRequestHandler)
        labrun.env["LABRUN_BACKEND_PATH"] = plugin_folder().name
        labrun.configure(
            f'backend = "wire";\nbackends = {{ wire = {{ socket = "{path}"; {settings} }}; }};\n'
            + config
        )
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, client_address):
        guest = self.guest()
        with contextlib.suppress(ConnectionError):
            while data := request.recv(1 << 20):
                request.sendall(guest.exchange(data))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.folder.cleanup()
