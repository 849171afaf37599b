"""Install the wheels beside this script, in a guest, which has no pip.

usage: install_wheels.py [ENVIRONMENT]

With a folder, they go into a new virtual environment there, which also sees the system's modules.
Without, they go below /usr/local.
"""

import compileall
import configparser
import csv
import os
import re
import shutil
import sys
import sysconfig
import venv
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

LAUNCHER = """\
#!{python}
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""
ENTRY_POINT = re.compile(r"([\w.]+)\s*:\s*([\w.]+)\s*(\[.*\])?")


@dataclass
class Target:
    python: str
    folders: dict[str, str]  # by the names that a wheel's .data folder uses


class CaseKeepingParser(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr


def make_target(environment: str | None) -> Target:
    if environment is None:
        python, paths = sys.executable, sysconfig.get_paths()
    else:
        venv.create(environment, system_site_packages=True, symlinks=True)
        python = f"{environment}/bin/python3"
        paths = sysconfig.get_paths("venv", vars={"base": environment, "platbase": environment})
    folders = {name: paths[name] for name in ("purelib", "platlib", "scripts", "data")}
    return Target(python, {**folders, "headers": f"{paths['data']}/include"})


def place(folder: str, relative: str) -> Path:
    """A path below a folder, with its parent made."""
    path = PurePosixPath(relative)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{relative!r} is not a path inside the wheel")
    Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
    return Path(folder, path)


def unpack(wheel: zipfile.ZipFile, member: zipfile.ZipInfo, target: Target) -> Path:
    top, _, rest = member.filename.partition("/")
    kind, relative = "purelib", member.filename
    if top.endswith(".data"):
        kind, _, relative = rest.partition("/")
    path = place(target.folders[kind], relative)
    path.unlink(missing_ok=True)
    with wheel.open(member) as source, path.open("wb") as out:
        if kind == "scripts":
            first = source.readline()
            out.write(f"#!{target.python}\n".encode() if first.startswith(b"#!python") else first)
        shutil.copyfileobj(source, out)
    if kind == "scripts" or member.external_attr >> 16 & 0o111:
        path.chmod(0o755)
    return path


def write_launchers(metadata: Path, target: Target) -> list[Path]:
    entries = CaseKeepingParser(delimiters=("=",), interpolation=None, strict=False)
    entries.read(metadata / "entry_points.txt", encoding="utf-8")
    written = []
    for section in ("console_scripts", "gui_scripts"):
        for name, value in entries.items(section) if entries.has_section(section) else []:
            match = ENTRY_POINT.fullmatch(value)
            if not match:
                raise ValueError(f"the entry point {name} is malformed")
            module, function = match[1], match[2]
            path = place(target.folders["scripts"], name)
            path.unlink(missing_ok=True)
            first = function.partition(".")[0]
            path.write_text(
                LAUNCHER.format(python=target.python, module=module, first=first, function=function)
            )
            path.chmod(0o755)
            written.append(path)
    return written


def install(path: Path, target: Target) -> None:
    library = target.folders["purelib"]
    with zipfile.ZipFile(path) as wheel:
        files = [unpack(wheel, item, target) for item in wheel.infolist() if not item.is_dir()]
        tops = [name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/WHEEL", name)]
    if len(tops) != 1:
        raise ValueError("a wheel has exactly one .dist-info folder")
    metadata = Path(library, tops[0]).parent
    files += write_launchers(metadata, target)
    (metadata / "INSTALLER").write_text("labrun\n")
    with (metadata / "RECORD").open("w", newline="", encoding="utf-8") as record:
        listed = [*files, metadata / "INSTALLER"]
        csv.writer(record).writerows((os.path.relpath(file, library), "", "") for file in listed)
    # Trials cannot write here, so each would otherwise compile what it imports anew.
    for file in files:
        if file.suffix == ".py" and file.is_relative_to(library) and "tests" not in file.parts:
            compileall.compile_file(file, quiet=2)


def main() -> None:
    os.umask(0o022)
    target = make_target(sys.argv[1] if len(sys.argv) > 1 else None)
    for path in sorted(Path(__file__).parent.glob("*.whl")):
        try:
            install(path, target)
        except (OSError, KeyError, ValueError, zipfile.BadZipFile, configparser.Error) as error:
            sys.exit(f"{path.name}: {error}")


if __name__ == "__main__":
    main()
