#!/usr/bin/env python3
"""Kill daemons at random under a stream of jobs, then audit what became of each job.

    faults.py --bin DIR [--kills N] [--seed N]

The promise: a job whose id sbatch printed runs exactly once, and accounting shows
its true exit status, however often the controller or a node agent dies by kill -9.
"""

from __future__ import annotations

import argparse
import itertools
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from cluster import Cluster

SETTLE_SECONDS = 120


def submit_until(stop: threading.Event, cluster: Cluster, work: str, acknowledged: dict[int, str]) -> None:
    for number in itertools.count():
        if stop.wait(0.1):
            return
        script = f"echo {number} >> ran; sleep 0.{number % 9}; exit {number % 4}"
        done = cluster.run(
            "sbatch", "--parsable", "-o/dev/null", f"-Jf{number}", "--wrap", script, cwd=work, timeout=300
        )
        if done.returncode == 0:
            acknowledged[number] = done.stdout.strip()


def kill_and_restart(cluster: Cluster, chance: random.Random) -> None:
    victim = chance.choice(["slurmctld", chance.choice(cluster.nodes)])
    cluster.stop(victim, signal.SIGKILL)
    time.sleep(chance.uniform(0, 1))
    if victim == "slurmctld":
        cluster.start_controller()
    else:
        cluster.start_node(victim)


def audit(cluster: Cluster, work: str, acknowledged: dict[int, str]) -> dict[str, int]:
    runs = Counter(int(line) for line in Path(work, "ran").read_text().split())
    history = cluster.run("sacct", "-nPXD", "-o", "JobID,JobName,ExitCode").stdout.splitlines()
    recorded = set(history)
    return {
        "never ran": sum(runs[number] == 0 for number in acknowledged),
        "ran twice": sum(count > 1 for count in runs.values()),
        "wrong or missing in accounting": sum(
            f"{job}|f{number}|{number % 4}:0" not in recorded for number, job in acknowledged.items()
        ),
        "ids given twice": len(acknowledged) - len(set(acknowledged.values())),
        "stuck": len(cluster.run("squeue", "-h", "-o", "%i").stdout.split()),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", default="/usr", metavar="DIR")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    chance, stop = random.Random(args.seed), threading.Event()
    acknowledged: dict[int, str] = {}
    with Cluster(args.bin) as cluster, tempfile.TemporaryDirectory() as work:
        Path(work, "ran").touch()
        cluster.stop("slurmctld")  # Slurm cannot recover at all before its first orderly save.
        cluster.start_controller()
        submitter = threading.Thread(target=submit_until, args=(stop, cluster, work, acknowledged), daemon=True)
        submitter.start()
        for _ in range(args.kills):
            time.sleep(chance.uniform(0.2, 2))
            kill_and_restart(cluster, chance)
        stop.set()
        submitter.join()
        deadline = time.monotonic() + SETTLE_SECONDS
        while any((faults := audit(cluster, work, acknowledged)).values()) and time.monotonic() < deadline:
            time.sleep(1)
    print(f"{len(acknowledged)} jobs, {args.kills} kills: " + ", ".join(f"{n} {what}" for what, n in faults.items()))
    return int(any(faults.values()) or len(acknowledged) < args.kills)


if __name__ == "__main__":
    sys.exit(main())
