"""Packages from npm, installed once, outside the checkout."""

import hashlib
import shutil
import subprocess

from harness import KEPT


def node_version():
    """The major version of the Node.js in $PATH, or 0 if that or npm is missing."""
    if not (shutil.which("node") and shutil.which("npm")):
        return 0
    return int(subprocess.check_output(["node", "--version"], text=True)[1:].split(".")[0])


def install(*packages):
    """Return a folder whose node_modules holds these NAME@VERSION. No install script runs."""
    folder = KEPT / "npm" / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:16]
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(["npm", "install", "--loglevel=error", *options, *packages], check=True)
        (folder / "installed").write_text("\n".join(packages) + "\n")
    return folder
