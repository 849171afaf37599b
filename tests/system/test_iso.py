"""labrun iso, and the cache of discs. libarchive reads the discs back."""

import hashlib
import os
import random
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD, write_tree

LARGE = 3 << 20  # past the size below which a cached disc is always hashed
SETTLE_SECONDS = 0.1


def burn(labrun, folder="tree", *args, **options):
    digest, path = labrun("iso", folder, *args, **options).stdout.rstrip("\n").split("  ", 1)
    return digest, labrun.folder / path


def describe(root):
    """{path: a link's target, a file's bytes and executable bit, or None for a folder}"""
    found = {}
    paths = (Path(top, name) for top, folders, files in os.walk(root) for name in folders + files)
    for path in paths:
        mode = path.lstat().st_mode
        content = (path.read_bytes(), bool(mode & 0o100)) if stat.S_ISREG(mode) else None
        found[path.relative_to(root)] = os.readlink(path) if stat.S_ISLNK(mode) else content
    return found


def read_back(disc, folder):
    folder.mkdir()
    subprocess.run(["bsdtar", "xf", disc, "-C", folder], check=True, env={"LC_ALL": "C.UTF-8"})
    return describe(folder)


def bytes_read(labrun):
    """What one burn reads, by the kernel's count for a shell and its children."""
    script = '"$0" iso tree >/dev/null && grep rchar /proc/$$/io'
    command = ["sh", "-c", script, BUILD / "labrun"]
    return int(subprocess.check_output(command, cwd=labrun.folder, env=labrun.env).split()[1])


def test_a_disc_holds_the_tree(labrun, tmp_path):
    files = {
        "empty": "",
        "run me.sh": "#!/bin/sh\n",
        "Case": "upper",
        "case": "lower",
        ".hidden;1": "x",
        "日本語/é🙂.txt": "utf-8",
        "n" * 253: "long",
        "/".join(["level"] * 127) + "/deep": "deep",
        **{f"{'same prefix ' * 4}{n}": str(n) for n in range(300)},
    }
    tree = write_tree(tmp_path / "tree", files)
    write_tree(tmp_path, {"outside/private": "never burned"})
    (tree / "no files").mkdir()
    os.link(tree / "case", tree / "hard link")
    links = {"out": tmp_path / "outside", "up": "../outside/private", "loop": "loop"}
    for name, target in links.items():
        (tree / name).symlink_to(target)

    digest, disc = burn(labrun, "tree/", "--out", "my disc.iso")
    assert digest == hashlib.sha256(disc.read_bytes()).hexdigest()
    assert read_back(disc, tmp_path / "back") == describe(tree)
    assert b"never burned" not in disc.read_bytes()


def test_a_link_may_be_long(labrun, tmp_path):
    """libarchive loses the slashes of a link that takes several records, so isoinfo reads it."""
    target = "/".join(letter * 127 for letter in "abcdefgh")
    (write_tree(tmp_path / "tree", {"a": ""}) / "far").symlink_to(target)
    listing = subprocess.check_output(["isoinfo", "-R", "-l", "-i", burn(labrun)[1]], text=True)
    assert f"far -> {target}\n" in listing


def test_a_name_need_not_be_utf8(labrun, tmp_path):
    write_tree(tmp_path / "tree", {os.fsdecode(b"latin-\xe9"): "x"})
    listing = subprocess.check_output(["isoinfo", "-R", "-f", "-i", burn(labrun)[1]])
    assert listing == b"/latin-\xe9\n"


@pytest.mark.parametrize("seed", range(3))
def test_only_names_bytes_and_the_executable_bit_decide_a_disc(labrun, tmp_path, seed):
    draw = random.Random(seed)
    files = [
        (f"d{draw.randrange(4)}/{'x' * draw.randrange(60)}{n}", draw.randbytes(n * 83))
        for n in range(60)
    ]
    write_tree(tmp_path / "tree", dict(files))
    copy = write_tree(tmp_path / "other", dict(reversed(files)))
    for path in copy.rglob("*"):
        os.utime(path, (0, draw.randrange(1 << 31)))
        path.chmod(0o2700 if path.is_dir() else 0o600)
    elsewhere = {"TZ": "Asia/Tokyo", "LC_ALL": "C", "XDG_CACHE_HOME": str(tmp_path / "cache2")}
    first = burn(labrun)[0]
    assert burn(labrun, "other", env=elsewhere)[0] == first
    (copy / files[0][0]).chmod(0o700)
    assert burn(labrun, "other")[0] != first


def test_a_disc_does_not_depend_on_the_clock(labrun, tmp_path):
    write_tree(tmp_path / "tree", {"a": "1"})
    first = burn(labrun)[0]
    time.sleep(1.1)
    assert burn(labrun, env={"XDG_CACHE_HOME": str(tmp_path / "cache2")})[0] == first


def test_a_burn_reads_the_data_once_and_a_cached_one_not_at_all(labrun, tmp_path):
    write_tree(tmp_path / "tree", {"large": os.urandom(LARGE)})
    time.sleep(SETTLE_SECONDS)
    assert LARGE < bytes_read(labrun) < 1.5 * LARGE
    assert bytes_read(labrun) < 0.5 * LARGE


def test_an_edit_that_keeps_size_and_date_is_noticed(labrun, tmp_path):
    digests = set()
    for number in range(12):
        write_tree(tmp_path / "tree", {"file": f"{number:02}"})
        os.utime(tmp_path / "tree/file", (1, 1))
        time.sleep(SETTLE_SECONDS if number % 4 == 0 else 0)
        digests.add(burn(labrun)[0])
    assert len(digests) == 12


@pytest.mark.parametrize("size", [100, LARGE])
@pytest.mark.parametrize("damage", ["changed", "cut", "removed"])
def test_a_damaged_disc_is_burned_again(labrun, tmp_path, size, damage):
    write_tree(tmp_path / "tree", {"file": os.urandom(size)})
    time.sleep(SETTLE_SECONDS)
    digest, disc = burn(labrun)
    with disc.open("r+b") as file:
        ways = {"changed": lambda: file.write(b"x"), "cut": file.truncate, "removed": disc.unlink}
        ways[damage]()
    assert ("was damaged" in labrun("iso", "tree").stderr) == (damage != "removed")
    assert hashlib.sha256(disc.read_bytes()).hexdigest() == digest


def test_the_least_recently_used_disc_goes_first(labrun, tmp_path):
    labrun.configure("disc_cache_mb = 7;")
    discs = {}
    for name in "abc":
        write_tree(tmp_path / name, {"file": os.urandom(LARGE)})
    for name in "abac":
        time.sleep(0.02)
        discs[name] = burn(labrun, name)[1]
    assert [name for name, disc in discs.items() if disc.exists()] == ["a", "c"]
    assert not list(discs["b"].parent.glob(discs["b"].stem + "*"))


def bind(path):
    with socket.socket(socket.AF_UNIX) as server:
        folder = os.open(path.parent, os.O_RDONLY)
        server.bind(f"/proc/self/fd/{folder}/{path.name}")  # a socket's path must be short
        os.close(folder)


@pytest.mark.parametrize(
    "make, reason",
    [
        (lambda tree: os.mkfifo(tree / "odd"), "tree/odd is a named pipe"),
        (lambda tree: bind(tree / "odd"), "tree/odd is a socket"),
        (lambda tree: (tree / ("n" * 254)).touch(), "at most 253 bytes"),
        (lambda tree: (tree / "odd").symlink_to("t/" * 512), "at most 1023 bytes"),
        (lambda tree: write_tree(tree, {"d/" * 130 + "f": ""}), "more than 128 folders deep"),
    ],
)
def test_what_a_disc_cannot_hold_is_refused(labrun, tmp_path, make, reason):
    make(write_tree(tmp_path / "tree", {"a": ""}))
    assert reason in labrun("iso", "tree", "--out", "x.iso", status=2).stderr
    assert not (tmp_path / "x.iso").exists()


@pytest.mark.parametrize(
    "args, reason",
    [
        (["absent"], "absent: No such file"),
        (["tree/a"], "is not a folder"),
        (["tree", "--out", "tree/x.iso"], "is inside tree"),
        (["tree", "--out", "."], "not a regular file"),
        (["tree", "--out", "absent/x.iso"], "No such file"),
        (["tree", "--label", "L" * 33], "1 to 32"),
    ],
)
def test_bad_usage_is_named(labrun, tmp_path, args, reason):
    write_tree(tmp_path / "tree", {"a": ""})
    assert reason in labrun("iso", *args, status=2).stderr


@pytest.mark.slow
def test_a_file_may_pass_4_gb(labrun, tmp_path):
    huge = write_tree(tmp_path / "tree", {"huge": "first"}) / "huge"
    with huge.open("r+b") as file:
        file.seek((4 << 30) + 12345)
        file.write(b"last")
    labrun.configure("disc_cache_mb = 0;")
    disc = burn(labrun)[1]
    try:
        with subprocess.Popen(["bsdtar", "xOf", disc, "huge"], stdout=subprocess.PIPE) as reader:
            subprocess.run(["cmp", huge], stdin=reader.stdout, check=True)
    finally:
        disc.unlink()
