"""dask-jobqueue: scale up to three workers, count primes on them, scale down to one and to none."""

import os
import subprocess
import sys
import time
from pathlib import Path

import dask.bag
from dask_jobqueue import SLURMCluster
from distributed import Client


def is_prime(n):
    return n > 1 and all(n % d for d in range(2, int(n**0.5) + 1))


def allocation():
    return [os.environ[f"SLURM_{name}"] for name in ("JOB_ID", "CPUS_PER_TASK", "MEM_PER_NODE")]


def await_queue(jobs):
    deadline = time.monotonic() + 40
    query = ["squeue", "-h", "-n", "dask-worker", "-o", "%i"]
    while (queue := sorted(subprocess.check_output(query, text=True).split())) != sorted(jobs):
        assert time.monotonic() < deadline, f"the queue holds {queue}, not {jobs}"
        time.sleep(0.3)


# Without cgroups, Slurm fails to kill a process whose shell died first or whose name holds a
# space. So the worker takes the shell's place, and does without the optional setproctitle.
os.mkdir("hidden")
with open("hidden/setproctitle.py", "w") as module:
    module.write("raise ImportError")

cluster = SLURMCluster(
    cores=2,
    processes=1,
    memory="1GiB",
    queue="debug",
    walltime="00:10:00",
    log_directory="logs",
    nanny=False,
    python=f"exec {sys.executable}",
    job_script_prologue=["export PYTHONPATH=$PWD/hidden:$PYTHONPATH"],
    scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
)
with cluster, Client(cluster) as client:
    cluster.scale(jobs=3)
    client.wait_for_workers(3, timeout=60)
    workers = list(client.run(allocation).values())
    assert [rest for _, *rest in workers] == [["2", "1024"]] * 3, workers
    await_queue([job for job, *_ in workers])
    primes = dask.bag.range(100_000, npartitions=12).filter(is_prime)
    assert primes.count().compute() == 9592

    cluster.scale(jobs=1)
    deadline = time.monotonic() + 40
    while len(client.nthreads()) != 1:
        assert time.monotonic() < deadline, "the cancelled workers are still there"
        time.sleep(0.3)
    await_queue([job for job, *_ in client.run(allocation).values()])
    assert primes.sum().compute() == 454_396_537
await_queue([])
for job, *_ in workers:
    assert "Start worker at" in Path(f"logs/dask-worker-{job}.err").read_text()
