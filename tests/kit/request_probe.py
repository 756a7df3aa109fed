"""Runs one request on a cluster where nothing else changes, and gives what happened as facts.

| facts | what they are |
|---|---|
| `job`, `step` | whether it ran, was refused, or waits |
| `job.says`, `step.says` | the command's errors and warnings |
| `job.KEY`, `step.KEY` | fields of `scontrol -d show job` and `scontrol show step` |
| `job.CPUs`, `.Mem`, `.GPUs`, `.CPU_IDs` | the job's share of each node |
| `script.NAME` | a variable of the batch script, or of salloc's command |
| `cluster` | the settings of `--set`, and `busy`; only if there are any |
| `task.NAME` | a variable of the tasks: one value if they share it, or else each rank's |
"""

from __future__ import annotations

import re
import subprocess
import tempfile
import time
from pathlib import Path

from cluster import Cluster
from comparison import ABSENT, Facts
from request_generator import Request

SCRIPT = """#!/bin/sh
env > script.env
scontrol -d show job "$SLURM_JOB_ID" > job.txt
srun "$@" ./task 2> step.err
: > done
"""
TASK = """#!/bin/sh
if [ "$SLURM_PROCID" = 0 ]; then
  [ -e job.txt ] || scontrol -d show job "$SLURM_JOB_ID" > job.txt
  scontrol show step "$SLURM_JOB_ID.$SLURM_STEP_ID" > step.txt
fi
exec env > "task.$SLURM_PROCID"
"""

JOB_FIELDS = (
    "NodeList NumNodes NumCPUs NumTasks CPUs/Task AllocTRES ReqTRES ReqB:S:C:T Socks/Node NtasksPerN:B:S:C MinCPUsNode"
    " MinMemoryNode MinMemoryCPU CpusPerTres MemPerTres TresPerJob TresPerNode TresPerSocket TresPerTask NtasksPerTRES"
)
STEP_FIELDS = "NodeList CPUs Tasks TRES Dist"

COMPARED_VARIABLES = re.compile(r"SLURM|SRUN_|SBATCH_|SALLOC_|CUDA_")
# These say who ran the job, where and when, so no two runs share them.
INCIDENTAL_VARIABLES = re.compile(
    r"SLURM_(CONF|JOB_?ID|JOB_(SLUID|NAME|USER|GROUP|UID|GID|ACCOUNT|QOS|START_TIME|END_TIME)|CLUSTER_NAME|SUBMIT_.*"
    r"|TASK_PID|SRUN_COMM_.*|LAUNCH_NODE_IPADDR|STEP_LAUNCHER_PORT|WORKING_CLUSTER|UMASK|PRIO_PROCESS|PROCID|PMI.*)"
)
# Slurm sets these for its own use, and no manual lists them for a job.
INTERNAL_VARIABLES = re.compile(
    r"\w+\.(SLURMD_DEBUG|SLURMD_TRES_BIND|SLURM_OOM_KILL_STEP|SLURM_NTASKS_PER_TRES)|script\.SLURM_STEP_?ID"
)
PROGRESS = re.compile(r"\w+: (hint:|Granted|Relinquishing|Pending|Waiting for|Nodes .* ready)|.*(queued and|has been)")

# How long a job or a step may stay queued before it is taken to wait for ever.
QUEUED_SECONDS = 4
HANG_SECONDS = 60

# What other jobs hold of a busy cluster: most of n1's CPUs, half of n2's memory, and a GPU of n3.
BYSTANDERS = [
    "--nodelist=n1 --ntasks=6",
    "--nodelist=n2 --ntasks=2 --mem=8000",
    "--nodelist=n3 --ntasks=4 --gres=gpu:1",
]
BYSTANDER_NAME = "bystander"


def make_busy(cluster: Cluster) -> None:
    for options in BYSTANDERS:
        cluster.run("salloc", "--no-shell", "--nodes=1", f"--job-name={BYSTANDER_NAME}", *options.split(), check=True)


def cancel_request(cluster: Cluster) -> bool:
    """Waits until only bystanders are left. Gives False if that takes too long."""
    deadline = time.monotonic() + HANG_SECONDS
    while time.monotonic() < deadline:
        listing = cluster.run("squeue", "-h", "-o", "%i %j", check=True).stdout
        jobs = [line.split()[0] for line in listing.splitlines() if not line.endswith(BYSTANDER_NAME)]
        if not jobs:
            return True
        cluster.run("scancel", *jobs)
        time.sleep(0.1)
    return False


def probe(cluster: Cluster, request: Request) -> Facts:
    with tempfile.TemporaryDirectory(prefix="request-", ignore_cleanup_errors=True) as folder:
        work = Path(folder)
        for name, text in (("script", SCRIPT), ("task", TASK)):
            (work / name).write_text(text)
            (work / name).chmod(0o755)
        words = [request.command, *request.job, "./task" if request.command == "srun" else "./script", *request.step]
        with open(work / "job.err", "w") as errors:
            command = subprocess.Popen(
                words, cwd=work, env=cluster.env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
            )
        try:
            has_ended = follow(cluster, request, command, work)
            facts = read_facts(request, work, has_ended)
        finally:
            if command.poll() is None:
                command.kill()
            command.wait()
        if not cancel_request(cluster):
            raise RuntimeError(f"the job of {request} does not end")
        return facts


def follow(cluster: Cluster, request: Request, command: subprocess.Popen[bytes], work: Path) -> bool:
    """Waits for the request's end. Gives False if the job or its step will never start."""
    started = time.monotonic()
    next_look = started + 1
    times_queued = 0
    while time.monotonic() < started + HANG_SECONDS:
        status = command.poll()
        if status is not None and (request.command != "sbatch" or status != 0 or (work / "done").exists()):
            return True
        if time.monotonic() > next_look:
            is_queued = "PD" in cluster.run("squeue", "-h", "-o", "%t").stdout
            step_waits = re.search("disabled|queued", read(work / "step.err"))
            times_queued = times_queued + 1 if is_queued or step_waits else 0
            if times_queued >= QUEUED_SECONDS:
                return False
            next_look = time.monotonic() + 1
        time.sleep(0.02)
    return False


def read(file: Path) -> str:
    return file.read_text(errors="replace") if file.exists() else ""


def read_facts(request: Request, work: Path, has_ended: bool) -> Facts:
    """In the order of cause and effect, since differences are grouped by the first."""
    failure = "refused" if has_ended else "waits"
    job = read(work / "job.txt")
    facts = {"job": "runs" if job else failure}
    facts |= messages("job.says", read(work / "job.err"))
    if not job:
        return facts
    facts |= fields("job", JOB_FIELDS, job)
    facts |= shares(job)
    if request.command != "srun":
        facts |= variables("script", [work / "script.env"])
    step = read(work / "step.txt")
    facts["step"] = "runs" if step else failure
    facts |= messages("step.says", read(work / "step.err"))
    facts |= fields("step", STEP_FIELDS, step)
    return facts | variables("task", sorted(work.glob("task.*"), key=lambda file: int(file.suffix[1:])))


def messages(fact: str, text: str) -> Facts:
    lines = [re.sub(r"(?i)(job |JobId=|StepId=)\d+", r"\1N", line) for line in text.splitlines()]
    lines = [line for line in lines if not PROGRESS.match(line)]
    # Where a warning comes among the other lines means nothing.
    lines.sort(key=lambda line: "warning" not in line.lower())
    return {fact: " / ".join(lines)} if lines else {}


def fields(subject: str, keys: str, text: str) -> Facts:
    found = dict(re.findall(r"(?<!\S)([A-Z][\w/:]*)=(\S*)", text))
    return {f"{subject}.{key}": found[key] for key in keys.split() if key in found}


def shares(job: str) -> Facts:
    """What the job has on each of its nodes, in the order of their names."""
    by_node = {}
    for names, cpus, memory, gres in re.findall(r"Nodes=n\[?([\d,-]+)]? CPU_IDs=(\S*) Mem=(\d+)(.*)", job):
        gpus = re.search(r"IDX:([\d,-]+)", gres)
        for node in numbers(names):
            by_node[node] = (str(len(numbers(cpus))), memory, gpus[1] if gpus else "-", cpus)
    columns = zip(*(by_node[node] for node in sorted(by_node)), strict=True)
    return dict(zip(("job.CPUs", "job.Mem", "job.GPUs", "job.CPU_IDs"), map(" ".join, columns), strict=False))


def numbers(ranges: str) -> list[int]:
    bounds = re.findall(r"(\d+)(?:-(\d+))?", ranges)
    return [number for first, last in bounds for number in range(int(first), int(last or first) + 1)]


def variables(subject: str, files: list[Path]) -> Facts:
    environments = [dict(re.findall(r"(?m)^(\w+)=(.*)", read(file))) for file in files]
    facts = {}
    for name in sorted(set().union(*environments)):
        is_left_out = INCIDENTAL_VARIABLES.fullmatch(name) or INTERNAL_VARIABLES.fullmatch(f"{subject}.{name}")
        if COMPARED_VARIABLES.match(name) and not is_left_out:
            values = [environment.get(name, ABSENT) for environment in environments]
            if name == "SLURM_TRES_PER_TASK":
                # A set, whose order depends on which option came from the job.
                values = [",".join(sorted(value.split(","))) for value in values]
            facts[f"{subject}.{name}"] = values[0] if len(set(values)) == 1 else " ".join(values)
    return facts
