"""submitit: a job, an array, a 2-node job, an exception, a cancellation, checkpoint and requeue."""

import os
import subprocess
import time
from pathlib import Path

import submitit


def executor(**parameters):
    made = submitit.AutoExecutor("logs", cluster="slurm")
    made.update_parameters(**{"timeout_min": 30, "mem_gb": 0.5, **parameters})
    return made


def until(what, ready, patience=90):
    deadline = time.monotonic() + patience
    while not ready():
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.5)


def state(job):
    return job.get_info(mode="force").get("State", "")


def power(base, exponent):
    env = submitit.JobEnvironment()
    return base**exponent, env.job_id


def place():
    env = submitit.JobEnvironment()
    return env.global_rank, env.local_rank, env.node, env.num_tasks, env.num_nodes, env.hostnames


def refuse():
    raise ValueError("no such sample")


class Training(submitit.helpers.Checkpointable):
    """Does half of a sum and waits to be interrupted; its second life does the rest."""

    def __init__(self):
        self.half = None

    def __call__(self, marker):
        if self.half is not None:
            return self.half + sum(range(50, 100)), os.environ["SLURM_RESTART_COUNT"]
        self.half = sum(range(50))
        Path(marker).touch()
        time.sleep(170)


# One job is signalled by hand. The other's limit is cut once it is ready for the signal,
# so that the warning asked for with --signal falls due.
signalled = executor().submit(Training(), "signalled")
warned = executor(slurm_signal_delay_s=119).submit(Training(), "warned")
until("both jobs start", lambda: Path("signalled").exists() and Path("warned").exists())
subprocess.run(["scancel", signalled.job_id, "--signal", "USR2"], check=True)
subprocess.run(["scontrol", "update", f"JobId={warned.job_id}", "TimeLimit=2"], check=True)

single = executor(cpus_per_task=2).submit(power, 2, 10)
array = executor(slurm_array_parallelism=2).map_array(power, [2, 3, 4], [5, 5, 5])
wide = executor(nodes=2, tasks_per_node=2, slurm_partition="gpu", gpus_per_node=1).submit(place)
failing = executor().submit(refuse)
unwanted = executor(slurm_additional_parameters={"begin": "now+1hour"}).submit(power, 1, 1)

for job in (signalled, warned):
    # Slurm keeps a requeued job back for two minutes. An update lets it go, but a job that
    # starts again within the second it was stopped may fail to launch.
    query = ["squeue", "-h", "-j", job.job_id, "-o", "%T"]
    until("requeue", lambda: "Calling checkpoint" in job.stdout())
    time.sleep(2)
    until("the first life ends", lambda: subprocess.check_output(query, text=True).strip() != "COMPLETING")
    time.sleep(1)
    subprocess.run(["scontrol", "update", f"JobId={job.job_id}", "TimeLimit=30", "StartTime=now"])

assert single.result() == (1024, single.job_id)
assert [job.result() for job in array] == [(n**5, job.job_id) for n, job in zip([2, 3, 4], array, strict=False)]
assert [job.job_id.split("_")[1] for job in array] == ["0", "1", "2"]
assert wide.results() == [(r, r % 2, r // 2, 4, 2, ["n3", "n4"]) for r in range(4)], wide.results()
assert "ValueError: no such sample" in str(failing.exception())
until("a pending job shows", lambda: state(unwanted) == "PENDING")
unwanted.cancel()
for job in (signalled, warned):
    assert job.result() == (4950, "1"), job.result()
    assert "Caught signal SIGUSR2" in job.stdout(), "the first life's output was not kept"

ends = {"COMPLETED": [single, *array, wide, signalled, warned], "FAILED": [failing], "CANCELLED": [unwanted]}
for end, jobs in ends.items():
    for job in jobs:
        until(f"sacct shows {job.job_id} {end}", lambda: state(job).startswith(end), patience=30)
assert wide.get_info()["NodeList"] == "n[3-4]", wide.get_info()
