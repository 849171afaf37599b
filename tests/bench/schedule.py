"""How the scheduler and the search for keys scale. No VM starts: make bench-schedule."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BUILD, Labrun, write_tree


def measure(lab, *command):
    """Seconds of CPU and of the clock, and the peak memory in MB."""
    started = time.monotonic()
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    process = subprocess.Popen(command, cwd=lab.folder, env=lab.env, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024


def schedule(lab, trials):
    settings = 'writable = [ "a" ]; grader = { command = [ "true" ]; };'
    for number in range(trials // 10):
        files = {"experiment.cfg": settings, "task.md": "Do it.", "solution/a": ""}
        write_tree(lab.folder / f"{trials}/t{number}", files)
    flags = ("--agent", "oracle", "--agent", "none", "--repeat", "5", "--out", f"out-{trials}")
    figures = measure(lab, BUILD / "scripted-lab", str(trials), *flags)
    print("{} trials: {:.2f} s of CPU, {:.2f} s in all, {:.1f} MB".format(trials, *figures))
    return figures


def search(lab, megabytes):
    folder = write_tree(lab.folder / "bot", {"agent.cfg": 'command = [ "true" ];'})
    with open(folder / "tool", "wb") as tool:
        for _ in range(megabytes):
            tool.write(os.urandom(1 << 20))
    ours = measure(lab, BUILD / "labrun", "check", "bot")[0]
    theirs = measure(lab, "sha256sum", "bot/tool")[0]
    print(f"checking a {megabytes} MB agent: {ours:.2f} s of CPU, {ours / theirs:.2f} of sha256sum")


def main():
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    with tempfile.TemporaryDirectory() as folder:
        lab = Labrun(folder, Path(folder, "home"))
        small, large = schedule(lab, trials), schedule(lab, 10 * trials)
        print(f"ten times the trials: {large[0] / small[0]:.1f} times the CPU")
        search(lab, 300)


if __name__ == "__main__":
    main()
