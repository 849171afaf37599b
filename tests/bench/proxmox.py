"""Many trials on a double that poses as a large cluster: their spread, and their API calls.

The guests are imitated, so the times say nothing of a real cluster, and the counts do.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from doubles.provider import MODELS, Provider  # noqa: E402
from harness import Labrun  # noqa: E402
from proxmox_kit import BASE, Thinker, attach, attempts, imitated, is_thinking  # noqa: E402
from proxmox_kit import wait_for, write_trial  # noqa: E402

RUN = ("run", "task", "--agent", "agent", "--model", MODELS["openai"])
# A guess at a real node, since a longer task is polled more often.
TASK_SECONDS = {"qmclone": 2, "qmstart": 1, "qmsnapshot": 2, "qmrollback": 2, "qmstop": 1}
IDLE_SECONDS = 10


def set_up(folder, cluster, provider):
    labrun = Labrun(folder, folder / "home")
    labrun.env |= provider.env
    write_trial(folder)
    cluster.access.grant("/nodes", ["Sys.Audit"])
    cluster.task_seconds = TASK_SECONDS
    bases = [cluster.add_vm(BASE + n, node).vmid for n, node in enumerate(cluster.nodes)]
    attach(labrun, cluster, provider.config(), base_vm=bases)
    return labrun


def many(folder, provider, nodes, trials, jobs):
    with imitated(nodes=nodes) as cluster:
        labrun = set_up(folder, cluster, provider)
        began = time.monotonic()
        labrun(*RUN, "--repeat", trials, "--jobs", jobs, "--out", "out", timeout=7200)
        seconds = time.monotonic() - began
        statuses = Counter(one["status"] for one in attempts(folder / "out"))
        starts = [task for task in cluster.tasks.values() if task.kind in ("qmstart", "qmrollback")]
        spread = Counter(task.node for task in starts)
        vms = [node.clones for node in cluster.nodes.values()]
        peak = max(node.peak for node in cluster.nodes.values())
        print(f"{trials} trials, {nodes} nodes, --jobs {jobs}: {dict(statuses)} in {seconds:.0f} s")
        print(f"per node: {min(vms)} to {max(vms)} VMs,", end=" ")
        print(f"{min(spread.values())} to {max(spread.values())} trials, {peak} workers at most")
        print(f"API calls per trial: {len(cluster.calls) / trials:.1f}")
        for name, count in Counter(call.name for call in cluster.calls).most_common():
            print(f"  {count / trials:6.2f}  {name}")
        assert statuses == {"scored": trials} and provider.billed.calls == trials
        assert max(vms) - min(vms) <= 1 and peak < 3 and len(spread) == min(nodes, jobs)
        assert max(spread.values()) <= 1.5 * trials / len(spread) + 1
        labrun("gc", "--warm")
        assert not cluster.leftovers() and not cluster.discs()


def alone(folder, provider):
    with imitated() as cluster:
        labrun = set_up(folder, cluster, provider)
        counts = []
        for options in (["--cold"], [], ["--repeat", 1], ["--repeat", 4]):
            cluster.calls.clear()
            labrun(*RUN, "--jobs", 1, *options)
            counts.append(len(cluster.calls))
        print(f"API calls for a run of one cold trial: {counts[0]}")
        print(f"API calls for each further warm trial: {(counts[3] - counts[2]) / 3:.0f}")

        cluster.machines.make_guest = Thinker
        process = labrun.start(*RUN, "--cold")
        wait_for(lambda: is_thinking(cluster))
        time.sleep(3)
        cluster.calls.clear()
        time.sleep(IDLE_SECONDS)
        print(f"API calls per idle second: {len(cluster.calls) / IDLE_SECONDS:.1f}")
        process.send_signal(signal.SIGINT)
        process.communicate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, usual in (("nodes", 16), ("trials", 1000), ("jobs", 128)):
        parser.add_argument(f"--{name}", type=int, default=usual)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Provider(["Hello."]) as provider:
        many(Path(folder, "many"), provider, args.nodes, args.trials, args.jobs)
        alone(Path(folder, "alone"), provider)


if __name__ == "__main__":
    main()
