"""What reports cost at a size and at ten times that size: report.py [TRIALS]."""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from browser import Browser  # noqa: E402
from harness import Labrun  # noqa: E402
from sample_evidence import sample_trials, write_run  # noqa: E402


def timed(labrun, *args):
    start = time.monotonic()
    _, status, usage = os.wait4(labrun.start(*args, stdout=None, stderr=None).pid, 0)
    assert status == 0
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime


def measure(browser, trials):
    with tempfile.TemporaryDirectory() as folder:
        write_run(Path(folder, "out"), list(sample_trials(trials // 9 + 1)))
        page = Path(folder, "page.html")
        seconds, cpu = timed(Labrun(folder, folder), "report", "out", "--html", page)
        browser.open(page)
        shown = int(browser.wait_for("body").get_attribute("data-ready")) / 1000
        start = time.monotonic()
        browser.open_trial(0)
        return {
            "write the page, s": seconds,
            "of which CPU, s": cpu,
            "its size, MB": page.stat().st_size / 1e6,
            "show it, s": shown,
            "open a trial, s": time.monotonic() - start,
        }


def main(trials=10000):
    with Browser() as browser:
        small, large = measure(browser, trials // 10), measure(browser, trials)
    print(f"{'trials':20}{trials // 10:10}{trials:10}{'ratio':>8}")
    for name in small:
        print(f"{name:20}{small[name]:10.2f}{large[name]:10.2f}{large[name] / small[name]:8.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
