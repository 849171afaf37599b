"""A small signed Debian repository and a wheel index, served on loopback."""

import email.utils
import gzip
import hashlib
import http.server
import io
import lzma
import shutil
import subprocess
import tarfile
import tempfile
import threading
import time
import urllib.parse
import zipfile
from pathlib import Path

DAY = 86400


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Key:
    """A signing key in a home of its own. Close it, to end its gpg-agent."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="labrun-key-"))  # short, for the agent's socket
        self.gpg("--passphrase", "", "--quick-gen-key", "Test archive", "ed25519", "sign", "never")
        self.keyring = self.home / "public.gpg"
        self.keyring.write_bytes(self.gpg("--export"))
        self.armoured = self.home / "public.asc"
        self.armoured.write_bytes(self.gpg("--export", "--armor"))

    def gpg(self, *args, input=b""):
        command = ["gpg", "--homedir", self.home, "--batch", "--quiet", *args]
        return subprocess.run(command, input=input, capture_output=True, check=True).stdout

    def sign(self, text, digest="SHA256"):
        return self.gpg("--clearsign", "--digest-algo", digest, input=text.encode())

    def close(self):
        subprocess.run(["gpgconf", "--homedir", self.home, "--kill", "gpg-agent"], check=True)
        shutil.rmtree(self.home, ignore_errors=True)


def tar(files):
    out = io.BytesIO()
    folders = sorted({str(parent) for name in files for parent in Path(name).parents})
    with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for folder in folders:
            info = tarfile.TarInfo("./" if folder == "." else f"./{folder}")
            info.type, info.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(info)
        for name, text in files.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size, info.mode = len(text.encode()), 0o755 if text.startswith("#!") else 0o644
            archive.addfile(info, io.BytesIO(text.encode()))
    return out.getvalue()


class Deb:
    """A package, always of the same bytes. Fields are given as Pre_Depends="..."."""

    def __init__(self, name, version="1.0", files=None, scripts=None, **fields):
        fields = {"Package": name, "Version": version, "Architecture": "all", **fields}
        fields.update(Maintainer="labrun tests", Description="a test package")
        self.control = "".join(f"{k.replace('_', '-')}: {v}\n" for k, v in fields.items())
        self.path = f"pool/{name}_{version.split(':')[-1]}_all.deb"
        members = {
            "debian-binary": b"2.0\n",
            "control.tar": tar({"control": self.control, **(scripts or {})}),
            "data.tar": tar(files or {f"usr/share/{name}/version": version}),
        }
        self.data = b"!<arch>\n" + b"".join(
            f"{member:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data
            for member, data in members.items()
        )
        self.sha256 = sha256(self.data)

    def stanza(self):
        where = f"Filename: {self.path}\nSize: {len(self.data)}\nSHA256: {self.sha256}\n"
        return f"{self.control}{where}\n"


def wheel(name, version="1.0", requires=(), files=None, tag="py3-none-any", entry_points=None):
    """The file name and bytes of a wheel whose module has VERSION and TAG."""
    info = f"{name}-{version}.dist-info"
    content = {
        f"{name}/__init__.py": f"VERSION = {version!r}\nTAG = {tag!r}\n",
        **(files or {}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {need}\n" for need in requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
    }
    if entry_points:
        content[f"{info}/entry_points.txt"] = f"[console_scripts]\n{entry_points}\n"
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for path, text in content.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{name}-{version}-{tag}.whl", out.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server.mirror
        # As a proxy, it is given whole URLs.
        path = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path).lstrip("/")
        mirror.requests.append(path)
        mirror.proxied += self.path.startswith("http:")
        fault = mirror.faults[path].pop(0) if mirror.faults.get(path) else None
        data = mirror.lookup(path)
        if callable(fault):
            fault()
        if data is None or isinstance(fault, int):
            self.send_error(fault or 404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/html" if path.endswith("/") else "application/x")
        if fault != "cut quietly":
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if fault in ("cut", "cut quietly") else data)

    def log_message(self, *args):
        pass


class Mirror:
    """Serves `files`. `faults` lists, by path, what the next requests meet in turn."""

    def __init__(self, key):
        self.key = key
        self.files, self.faults, self.requests, self.proxied = {}, {}, [], 0
        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, False)
        self.server.request_queue_size = 64
        self.server.server_bind()
        self.server.server_activate()
        self.server.mirror = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def lookup(self, path):
        parts = path.split("/")
        if parts[0] == "snapshot":  # the same at every moment
            del parts[2]
        return self.files.get("/".join(parts))

    def publish(self, debs, root="debian", suite="trixie", key=None, form=".xz", **fields):
        """Replace a suite. Date and Valid_Until are given as seconds from now."""
        index = "".join(deb.stanza() for deb in debs).encode()
        index = {".xz": lzma.compress, ".gz": gzip.compress, "": bytes}[form](index)
        name = f"main/binary-amd64/Packages{form}"
        fields = {"Codename": suite, "Date": -60, "Valid_Until": 7 * DAY, **fields}
        for date in ("Date", "Valid_Until"):
            fields[date] = email.utils.formatdate(time.time() + fields[date], usegmt=True)
        release = "".join(f"{k.replace('_', '-')}: {v}\n" for k, v in fields.items())
        release += f"SHA256:\n {sha256(index)} {len(index)} {name}\n"
        self.files[f"{root}/dists/{suite}/InRelease"] = (key or self.key).sign(release)
        self.files[f"{root}/dists/{suite}/{name}"] = index
        self.files.update({f"{root}/{deb.path}": deb.data for deb in debs})
        return release

    def add_wheels(self, *wheels):
        for name, data in wheels:
            page = f"simple/{name.split('-')[0].replace('_', '-')}/"
            link = f'<a href="/wheels/{name}">{name}</a>\n'.encode()
            self.files[page] = self.files.get(page, b"<!DOCTYPE html>\n") + link
            self.files[f"wheels/{name}"] = data

    def config(self, **changes):
        """A config in which every address is this server's. Values are libconfig's text."""
        settings = {
            "mirror": f'"{self.url}/debian"',
            "security_mirror": f'"{self.url}/debian-security"',
            "snapshot": f'"{self.url}/snapshot"',
            "pip_index": f'"{self.url}/simple"',
            "suites": '[ "trixie" ]',
            "keyring": f'"{self.key.keyring}"',
            **changes,
        }
        lines = "".join(f"  {name} = {value};\n" for name, value in settings.items() if value)
        return f"packages = {{\n{lines}}};\n"
