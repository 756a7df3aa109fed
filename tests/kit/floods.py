#!/usr/bin/env python3
"""Push many tasks, and then many bytes, through one srun.

    floods.py --bin DIR [--megabytes N]

Every line of 1,000 tasks on 4 agents must arrive once. While a slow reader takes N megabytes from one task, no
process of Slalom's may grow past 50 MB.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import subprocess
import sys
import time
from pathlib import Path

from cluster import Cluster

TASKS, LINES = 1000, 20
LIMIT_MB = 50
CHUNK = 1 << 20


def many_tasks(cluster: Cluster) -> bool:
    script = f'for line in $(seq {LINES}); do echo "$SLURMD_NODENAME $SLURM_PROCID $line"; done'
    done = cluster.run("srun", "-N4", f"-n{TASKS}", "--overcommit", "sh", "-c", script, timeout=300)
    rows = [line.split() for line in done.stdout.splitlines()]
    arrived = sorted((int(rank), int(line)) for _, rank, line in rows)
    is_whole = arrived == [(rank, line) for rank in range(TASKS) for line in range(1, LINES + 1)]
    nodes = len({node for node, *_ in rows})
    print(f"{TASKS} tasks on {nodes} agents: {len(rows)} lines, {'each' if is_whole else 'NOT each'} once")
    return done.returncode == 0 and is_whole and nodes == len(cluster.nodes)


def peaks_mb(pid: int) -> list[float]:
    """Of this process and its descendants."""
    with contextlib.suppress(OSError, IndexError):
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024
        lists = [(thread / "children").read_text() for thread in Path(f"/proc/{pid}/task").iterdir()]
        return [peak, *(size for child in " ".join(lists).split() for size in peaks_mb(int(child)))]
    return []


def many_bytes(cluster: Cluster, megabytes: int) -> bool:
    command = ["srun", "head", f"--bytes={megabytes * CHUNK}", "/dev/zero"]
    received, peak = 0, 0.0
    with subprocess.Popen(command, env=cluster.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as srun:
        watched = [srun.pid, *(daemon.pid for daemon in cluster.daemons.values())]
        while srun.stdout and (chunk := srun.stdout.read(CHUNK)):
            # Each pause is long enough for the writer to get far ahead, if nothing held it back.
            if received % (100 * CHUNK) == 0:
                time.sleep(0.5)
                peak = max(peak, *(size for pid in watched for size in peaks_mb(pid)))
            received += len(chunk)
    print(f"{received // CHUNK} MB to a slow reader: the largest process peaked at {peak:.1f} MB")
    return srun.returncode == 0 and received == megabytes * CHUNK and peak < LIMIT_MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", required=True, metavar="DIR")
    parser.add_argument("--megabytes", type=int, default=5000)
    args = parser.parse_args()
    with Cluster(args.bin) as cluster:
        return int(not all([many_tasks(cluster), many_bytes(cluster, args.megabytes)]))


if __name__ == "__main__":
    sys.exit(main())
