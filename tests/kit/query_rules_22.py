"""What has changed in Slurm's listings since 22.05. These rules are not used against a later Slurm."""

from __future__ import annotations

import re
from dataclasses import replace

import query_jobs as jobs
from comparison import Basis
from query import Query
from query_rule import Rule, about_rows, dropping, naming_job_for, replacing, without_lines

CHANGED = Basis.CHANGED

NEW_OPTIONS = "expand-patterns notme only-job-state running-over running-under"
NEW_IN_SQUEUE = "ContainerID ContainerType CronJob ExcNodes Exclusive LicensesAlloc SegmentSize Sluid"
NEW_IN_SACCT = """
Exclusive Extra FailedNode Licenses OriginalSLUID OverSubscribe Planned PlannedCPU PlannedCPURAW QOSREQ ReqReservation
Restarts SLUID SegmentSize StdErr StdIn StdOut
"""
STEP = rf"{jobs.WITH_COMMENT_AND_STEP}\.0"
FIELDS_OF_STEP = "default AllocCPUS AllocTRES NCPUS NumCPUs ReqCPUS Timelimit TimelimitRaw"
# Keys of scontrol that only one of the two has, or whose values are written otherwise.
CHANGED_KEYS = """
TRES ReqTRES AllocTRES OverSubscribe Exclusive ExclusiveUser LicensesAlloc Power StdErr SLUID TresPerTask TresPerStep
MinMemoryTRES MinMemoryNode ExcNodeList CapWatts ExtSensorsJoules ExtSensorsWatts ExtSensorsTemp ResumeAfterTime
ReservationName SuspendTime MaxCPUsPerSocket AllowedPartitions Watts Reason
"""


def without_changed_keys(_: Query, lines: list[str]) -> list[str]:
    """One word to a line, since keys have also moved between lines."""
    words = []
    for line in lines:
        line = re.sub(r"SubmitLine=.*?(?= StdErr=| WorkDir=|$)", "", line)
        words += [
            word for word in re.findall(r"\S+(?: UTC)?", line) if word.partition("=")[0] not in CHANGED_KEYS.split()
        ]
    return words


def without_steps_of_tasks(query: Query, lines: list[str]) -> list[str]:
    """22.05's `scontrol show step` has the steps of an array's tasks only when they are named."""
    if query.has("step"):
        return lines
    kept = []
    is_of_task = False
    for line in lines:
        if line.startswith(("StepId=", "[")):
            is_of_task = re.match(f"StepId={jobs.ARRAY_TASKS}", line) is not None
        if not is_of_task:
            kept.append(line)
    return kept


def without_inherited_cpus(_: Query, lines: list[str]) -> list[str]:
    """22.05's srun does not take its job's --cpus-per-task."""
    text = re.sub(rf"(StepId={STEP}\s.*?\s)CPUs=\d+", r"\1", "\n".join(lines), flags=re.DOTALL)
    return text.splitlines()


def only_last_clusters(query: Query) -> Query:
    """22.05 checks each --clusters as it reads it, and 26.05 only the last."""
    overridden = [index for index, part in enumerate(query.parts) if part.name == "clusters"][:-1]
    return replace(query, parts=tuple(part for index, part in enumerate(query.parts) if index not in overridden))


CHANGES = [
    Rule("squeue's new options", CHANGED, "squeue.*", dropping(NEW_OPTIONS)),
    Rule("sinfo's new options and fields", CHANGED, "sinfo", dropping("future Reservation")),
    Rule("sacct's new options", CHANGED, "sacct", dropping("array expand-patterns")),
    Rule("squeue's new fields", CHANGED, "squeue.*|sprio", dropping(NEW_IN_SQUEUE)),
    Rule("sacct's new fields", CHANGED, "sacct", dropping(NEW_IN_SACCT)),
    Rule("exit codes as CODE:SIGNAL", CHANGED, "squeue", dropping("DerivedEC exit_code")),
    Rule("paths as patterns", CHANGED, "squeue.*", dropping("StdErr StdIn StdOut")),
    Rule("OverSubscribe=NO", CHANGED, "squeue", dropping("OverSubscribe")),
    Rule("gres/gpu for gres:gpu", CHANGED, "squeue.*", dropping("", "column", "(?i)tres-per|per-tres|%[.0-9]*b")),
    Rule("only the last --clusters counts", CHANGED, "squeue.*|sinfo", only_last_clusters),
    Rule("scontrol tells batch from step 0", CHANGED, "scontrol show step", naming_job_for(r"\d+\.batch")),
    Rule("a step inherits -c, in scontrol", CHANGED, "scontrol show step", rewrite=without_inherited_cpus),
    Rule("tasks' steps among all steps", CHANGED, "scontrol show step", rewrite=without_steps_of_tasks),
    Rule("gres/gpu in scontrol", CHANGED, "scontrol.*", rewrite=replacing("gres:gpu", "gres/gpu")),
    Rule(
        "scontrol's keys", CHANGED, "scontrol show (job|step|node|partition|reservation)", rewrite=without_changed_keys
    ),
    Rule("no gpu:0 on nodes without GPUs", CHANGED, "sinfo", dropping("GresUsed")),
    about_rows("RaisedSignal", CHANGED, "squeue", jobs.KILLED_WITH_GPU, "default start Reason ReasonList"),
    about_rows("memory per GPU", CHANGED, "squeue", jobs.RUNNING_WITH_GPUS, "MinMemory"),
    about_rows("CPUs per GPU are requested", CHANGED, "sacct", jobs.RUNNING_WITH_GPUS, "ReqCPUS ReqTRES"),
    about_rows("a waiting job has no AllocCPUS", CHANGED, "sacct", jobs.NEVER_STARTED, "default AllocCPUS NCPUS Start"),
    about_rows("a step inherits -c, and has its limit", CHANGED, "sacct|squeue --steps", STEP, FIELDS_OF_STEP),
    about_rows("a suspended job's priority", CHANGED, "sacct", jobs.SUSPENDED, "Priority"),
    about_rows("a requeued job's time limit", CHANGED, "sacct", jobs.REQUEUED, "Timelimit TimelimitRaw"),
    Rule("sacct -R, and StartReceived", CHANGED, "sacct", dropping("reason flags", text="^-R|StartReceived")),
    Rule("sacct -j 0", CHANGED, "sacct", dropping("jobs", text=r"\b0$")),
    Rule("several reservations", CHANGED, "squeue.*", dropping("reservation", text=",")),
    Rule("node states with + and ~", CHANGED, "sinfo", dropping("states", text="[+~]")),
    Rule("the list of valid states", CHANGED, "squeue.*|sinfo", rewrite=replacing(r"(states( include)?): .*", r"\1")),
    Rule("mixed+drain", CHANGED, "sinfo", dropping("StateComplete")),
    Rule("RESERVATION in sinfo --long", CHANGED, "sinfo", dropping("long")),
    Rule("a third line for an unknown cluster", CHANGED, "squeue.*|sinfo", rewrite=without_lines("get cluster info")),
    Rule("sprio takes tasks and components", CHANGED, "sprio", dropping("jobs", text="[_+]")),
    Rule("a reservation's QOS", CHANGED, "scontrol show reservation", rewrite=without_lines("^QOS=")),
    Rule("GresUsed in scontrol", CHANGED, "scontrol show node", rewrite=without_lines("^GresUsed=(gpu:0|.null.)$")),
    Rule("sprio's new fields", CHANGED, "sprio", dropping("long Cluster Account QOSName")),
]
