"""Burning against genisoimage and a SHA-256 of its output, and the cache against a burn.

Prints medians of whole commands, and exits with 1 if a target is missed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MB = 1000 * 1000
GENISOIMAGE = ["genisoimage", "-quiet", "-R", "-o", "stock.iso", "tree"]
# OpenSSL uses the processor's SHA instructions, so it is the harder one to match.
HASHERS = {"sha256sum": ["sha256sum", "stock.iso"], "openssl": ["openssl", "sha256", "stock.iso"]}


def fill(folder, total, count):
    shutil.rmtree(folder / "tree", ignore_errors=True)
    for number in range(count):
        path = folder / f"tree/folder-{number % 20}/file-{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(total // count))
    time.sleep(0.1)  # the cache does not rely on the dates of files written this instant


def seconds(folder, *commands):
    start = time.perf_counter()
    for command in commands:
        env = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
        subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def measure(folder, labrun, rounds):
    times = {name: [] for name in ("burn", "cached", *HASHERS)}
    for _ in range(rounds):
        for name, hasher in HASHERS.items():
            times[name].append(seconds(folder, GENISOIMAGE, hasher))
            (folder / "stock.iso").unlink()
        for name in ("burn", "cached"):
            times[name].append(seconds(folder, [labrun, "iso", "tree"]))
        shutil.rmtree(folder / "cache")
    return {name: statistics.median(values) for name, values in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labrun", type=lambda path: Path(path).resolve())
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    missed = False
    print(f"{'payload':22}{'labrun':19}{'against':37}ratio  target")
    for total, count in ((MB // 10, 20), (200 * MB, 2000), (500 * MB, 2000)):
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder), total, count)
            times = measure(Path(folder), options.labrun, options.rounds * (5 if total < MB else 1))
        rows = [("cached", "burn", 0.1)] if total == 500 * MB else [("burn", h, 1) for h in HASHERS]
        for ours, theirs, target in rows:
            ratio = times[ours] / times[theirs]
            missed |= ratio > target
            against = f"genisoimage + {theirs}" if theirs in HASHERS else "a burn"
            print(
                f"{f'{total / MB:g} MB, {count} files':22}{ours:7}{times[ours] * 1000:7.1f} ms  "
                f"{against:25}{times[theirs] * 1000:7.1f} ms  {ratio:5.2f}  {target:g}"
                f"{' MISSED' if ratio > target else ''}"
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
