"""The known differences between Slurm's listings and Slalom's, each as a narrow rule.

Each deliberate difference, and each fault of Slurm's that Slalom does not copy, is in docs/compatibility.md.
"""

from __future__ import annotations

import re
from dataclasses import replace

import query_fields
import query_jobs as jobs
from comparison import Basis
from query import Part, Query
from query_rule import (
    Rule,
    about_keys,
    about_rows,
    dropping,
    in_any_order,
    naming_job_for,
    replacing,
    with_id_first,
    without_lines,
)
from query_rules_22 import CHANGES

MEASURED, DELIBERATE, FAULT = Basis.MEASURED, Basis.DELIBERATE, Basis.FAULT
JOBS = "squeue"
STEPS = "squeue --steps"
ANY_SQUEUE = "squeue.*"
ANY = ".*"
UNKNOWN_NAME = r"[ =](0|-1|nothing|a b|,)$"

USAGE_FIELDS = """
AveCPU AveCPUFreq AveDiskRead AvePages AveRSS AveVMSize ConsumedEnergy ConsumedEnergyRaw MaxDiskWrite MaxPagesNode
MaxRSS MaxRSSTask MaxVMSize MinCPU SystemCPU TotalCPU TRESUsageInMax TRESUsageOutTot UserCPU
"""
SECONDS_FIELDS = "CPUTime CPUTimeRAW ElapsedRaw PlannedCPU PlannedCPURAW PendingTime"
MEASURED_KEYS = "AllocNode:Sid|SrunHost:Pid|CPULoad|FreeMem|Port|Version|SLUID|LastSchedEval|SecsPreSuspend|Scheduler"
WITHOUT_ACCRUE_TIME = f"{jobs.ENDED_ARRAY}|{jobs.THROTTLED_ARRAY}|{jobs.STARTED_BY_SRUN}"
ON_NODE_WITH_GPU_JOB = f"{jobs.RUNNING_WITH_GPUS}|{jobs.SECOND_COMPONENT}"

# The fields that Slurm's squeue sorts by. It refuses or passes over the others, and so does sinfo.
SORTED_BY_SQUEUE = """
BatchHost NumCPUs MinTmpDisk NumNodes EndTime GroupName GroupID Sockets JobArrayID Cores Name Threads TimeLimit
TimeLeft MinMemory TimeUsed NodeList Priority Partition PriorityLong StartTime StateCompact State UserName UserID
Reservation SubmitTime SCT StepID Nodes
"""
OF_PARTITION = "Available DefaultTime Partition PartitionName PriorityJobFactor Size Time"
NOT_SORTED_BY_SINFO = "MaxCPUsPerNode CPUsState Gres Reservation PriorityJobFactor DefaultTime AllocNodes"


def sort_keys(*keys: str) -> tuple[Part, ...]:
    return tuple(Part("sort", "tie", (key,)) for key in keys)


def then_by_id(query: Query) -> Query:
    """The order that the query has anyway, and then by id and partition."""
    if query.names("sort") or "--steps" in query.command:
        default: tuple[str, ...] = () if query.names("sort") else ("P",)
    elif query.has("start"):
        default = ("S",)
    else:
        default = ("t",) if query.has("only-job-state") else ("P", "t", "-p")
    return replace(query, parts=query.parts + sort_keys(*default, "i", "P"))


def then_by_nodes(query: Query) -> Query:
    default = () if query.names("sort") else ("N",) if query.has("Node") else ("#P", "-t")
    return replace(query, parts=query.parts + sort_keys(*default, "#P", "N"))


def without_unsorted_keys(query: Query) -> Query:
    return query.without(lambda part: part.kind == "sort" and part.name not in SORTED_BY_SQUEUE.split())


def each_field_once(query: Query) -> Query:
    """--brief has columns too."""
    if query.has("brief"):
        query = dropping("State ExitCode", "column")(query)
    first_columns = {part.name: part for part in reversed(query.parts) if part.kind == "column"}
    parts = [part for part in query.parts if part.kind != "column" or first_columns[part.name] is part]
    return replace(query, parts=tuple(parts))


def without_all_clusters(query: Query) -> Query:
    return dropping("allclusters")(dropping("clusters", text="all")(query))


def only_last_states(query: Query) -> Query:
    earlier = [part for part in query.parts if part.name == "states"][:-1]
    return query.without(lambda part: part in earlier and re.search("[+&]", part.text) is not None)


def without_usage(query: Query) -> Query:
    if query.names("column"):
        return query
    return replace(query, parts=(*query.parts, Part("column", "Account", ("Account,User,RawShares",))))


def unplanned_in_any_order(_: Query, lines: list[str]) -> list[str]:
    """Slurm's order among the jobs that have no start time depends on no key."""
    planned = ("JOBID", jobs.WITH_BEGIN_TIME, jobs.WAITING_FOR_GPU)
    return sorted(lines, key=lambda line: "" if line.lstrip().startswith(planned) else line)


def waiting_in_any_order(query: Query, lines: list[str]) -> list[str]:
    """When sorting by nodes, Slurm passes over the further keys for the jobs that have none."""
    if "NodeList" not in query.names("sort"):
        return lines
    is_waiting = re.compile(rf" *({jobs.NEVER_STARTED}|{jobs.THROTTLED_TASKS})").match
    return sorted(lines, key=lambda line: line if is_waiting(line) else "")


def arrays_last(_: Query, lines: list[str]) -> list[str]:
    """Among the jobs of one second, Slurm's sacct has arrays last. Which jobs share a second varies by run."""
    return sorted(lines, key=lambda line: re.match(rf" *{jobs.ARRAY_TASKS}", line) is not None)


def records_by_id(_: Query, lines: list[str]) -> list[str]:
    """Errors and the exit status, which begin with a bracket, stay last."""
    end = next(index for index, line in enumerate(lines) if line.startswith("["))
    records = re.split(r"(?m)^(?=JobId=)", "".join(f"{line}\n" for line in lines[:end]))
    return "".join(sorted(records)).splitlines() + lines[end:]


def without_named_columns(query: Query) -> Query:
    if query.separator != ",":
        return query
    return query.without(lambda part: part.kind == "column")


def without_batch_steps_resources(_: Query, lines: list[str]) -> list[str]:
    text = re.sub(r"CPUs=\d+(\sTasks=1\sName=batch\s)", r"\1", "\n".join(lines), flags=re.DOTALL)
    text = re.sub(r"(Name=batch Network=\S+\s+TRES=)\S+", r"\1", text)
    return text.splitlines()


def only_id_and_state(query: Query) -> Query:
    known = ("JobArrayID", "JobID", "State", "StateCompact", "id", "tie")
    query = query.without(lambda part: part.kind in ("column", "sort") and part.name not in known)
    if not query.format_option.startswith("-"):
        query = dropping("", "column")(query).without(lambda part: part.name == "id")
    query = dropping("all priority running-over running-under", "option")(query)
    return dropping("", "variable", "^SQUEUE_(?!STATES)")(query)


def sorted_by_hidden_column(query: Query, lines: list[str]) -> list[str]:
    """Slurm's sinfo fills in only the fields that it shows, so it cannot sort by the others."""
    shown = query.names("column")
    keys = [name for name in query.names("sort") if name != "tie"]
    if keys:
        is_hidden = any(key not in shown for key in keys)
    elif shown:
        is_hidden = not {"StateCompact", "StateLong"} & set(shown)
    else:
        is_hidden = query.has("list-reasons")
    return in_any_order(query, lines) if is_hidden else lines


def sorted_by_chance(query: Query, lines: list[str]) -> list[str]:
    """A line with nodes of several partitions counts as any one of them, so Slurm's default order varies by run."""
    shown = query.names("column")
    has_default_order = set(query.names("sort")) <= {"tie"} and not query.has("Node")
    merges_partitions = bool(shown) and not {"Partition", "PartitionName"} & set(shown)
    return in_any_order(query, lines) if has_default_order and merges_partitions else lines


RULES: list[Rule] = [
    *CHANGES,
    Rule("order by a time", MEASURED, "squeue.*|sinfo", dropping(query_fields.CLOCK_FIELDS, "sort")),
    Rule("seconds and CPU-seconds", MEASURED, "squeue|sacct", dropping(SECONDS_FIELDS)),
    Rule("when a job was last looked at", MEASURED, JOBS, dropping("LastSchedEval")),
    Rule("reasons given in one second share a line", MEASURED, "sinfo", dropping("TimeStamp")),
    Rule("what tasks used", MEASURED, "sacct", dropping(USAGE_FIELDS)),
    Rule("session and submitting host", MEASURED, JOBS, dropping("AllocSID AllocNodes")),
    about_rows("srun's host", MEASURED, JOBS, jobs.STARTED_BY_SRUN, needs="BatchHost"),
    Rule("unique ids", MEASURED, "squeue|sacct|sprio", dropping("Sluid SLUID OriginalSLUID DBIndex")),
    Rule("load, free memory, port, version", MEASURED, "sinfo", dropping("CPUsLoad FreeMem Port Version")),
    Rule("scontrol's measured keys", MEASURED, "scontrol.*", rewrite=replacing(rf"\b({MEASURED_KEYS})=\S*", r"\1=")),
    Rule("which pass started a job", MEASURED, "sacct", dropping("flags", text="SchedMain|SchedBackfill")),
    Rule("which pass, in Flags", MEASURED, "sacct", dropping("Flags")),
    Rule("an empty variable is unset", DELIBERATE, ANY, dropping("", "variable", r"^\w+=$")),
    Rule("squeue sorts by any field", DELIBERATE, ANY_SQUEUE, without_unsorted_keys),
    Rule("sinfo sorts by any field", DELIBERATE, "sinfo", dropping(NOT_SORTED_BY_SINFO, "sort")),
    Rule("equal jobs go by id", DELIBERATE, ANY_SQUEUE, then_by_id),
    Rule("equal lines go by partition and node", DELIBERATE, "sinfo", then_by_nodes),
    Rule("sinfo sorts by fields that it does not show", DELIBERATE, "sinfo", rewrite=sorted_by_hidden_column),
    Rule("ranges of tasks as ids", DELIBERATE, ANY, dropping("jobs job", text=r"_\[")),
    Rule("scontrol takes lists, and no id 0", DELIBERATE, "scontrol.*", dropping("job step", text="^[0,]$")),
    Rule("a named array's tasks go by index", DELIBERATE, "scontrol show job", rewrite=records_by_id, needs="job"),
    Rule("a component's id names it alone", DELIBERATE, ANY_SQUEUE, dropping("jobs", text=r"\+")),
    Rule(
        "every filter applies to steps",
        DELIBERATE,
        STEPS,
        dropping("account licenses name notme qos reservation running-over running-under states"),
    ),
    about_rows("throttled tasks are eligible", DELIBERATE, "sacct", jobs.THROTTLED_TASKS),
    Rule("jobs of one second go by id", DELIBERATE, "sacct", with_id_first, arrays_last),
    about_rows(
        "the highest priority of several", DELIBERATE, JOBS, jobs.IN_TWO_PARTITIONS, needs="Priority PriorityLong"
    ),
    about_rows("throttled tasks have times", DELIBERATE, JOBS, jobs.THROTTLED_TASKS, needs="EligibleTime AccrueTime"),
    about_rows("every waiting job is planned", DELIBERATE, JOBS, jobs.WAITING_FOR_GPU, needs="start SchedNodes"),
    about_rows("a comment is in sacct at once", DELIBERATE, "sacct", jobs.WITH_COMMENT_AND_STEP, needs="Comment"),
    about_rows("a reason is in sacct at once", DELIBERATE, "sacct", jobs.NEVER_STARTED, needs="Reason reason"),
    about_rows(
        "a priority is in sacct at once", DELIBERATE, "sacct", f"{jobs.REQUEUED}|{jobs.IN_TWO_PARTITIONS}", "Priority"
    ),
    about_rows(
        "SLURM_BITSTR_LEN cuts every list",
        DELIBERATE,
        "squeue|sacct|scontrol show job",
        jobs.STRIDED_ARRAY,
        "bitstr-len",
    ),
    Rule("all may stand among states", DELIBERATE, JOBS, dropping("states", text=r"(?i),all|all,")),
    Rule("ids may be set apart by blanks", DELIBERATE, ANY, dropping("jobs steps job step", text="a b")),
    Rule("a partition's name has one spelling", DELIBERATE, "sacct", dropping("partition", text="GPU")),
    Rule("a removed user's or group's id", DELIBERATE, "sacct", dropping("gid uid", text=r"\d")),
    Rule("the cause of a wrong time is a hint", DELIBERATE, "sacct", rewrite=replacing(r"\(pos=-?\d+\)")),
    Rule("--only-job-state has every field", DELIBERATE, JOBS, only_id_and_state, needs="only-job-state"),
    about_rows("--only-job-state spells arrays alike", DELIBERATE, JOBS, r"\d+_\[", needs="only-job-state"),
    Rule("no start time, no order", FAULT, JOBS, with_id_first, unplanned_in_any_order, needs="start"),
    Rule("no nodes, no order", FAULT, JOBS, with_id_first, waiting_in_any_order, needs="NodeList"),
    Rule("sacct refuses an unknown cluster", DELIBERATE, "sacct", dropping("clusters", text=UNKNOWN_NAME)),
    Rule("sprio refuses an unknown user", DELIBERATE, "sprio", dropping("user", text=UNKNOWN_NAME)),
    Rule("a lone comma is an empty list", DELIBERATE, "sacct|sshare", dropping("accounts qos", text="[ =],$")),
    Rule("a + of an earlier --states stays", FAULT, "sinfo", only_last_states),
    Rule("an empty count is 1", FAULT, "sacct", dropping("ncpus nnodes", text="[ =]$")),
    Rule("a job has its reservation's name, but no id", DELIBERATE, "sacct", dropping("ReservationId")),
    Rule("--start overrides --Format", FAULT, JOBS, without_named_columns, needs="start"),
    Rule("an unknown reason matches no job", DELIBERATE, "sacct", dropping("reason", text=r"[ =](0|-1|nothing|a b)$")),
    about_rows("a requeued job does not wait", DELIBERATE, JOBS, jobs.REQUEUED, "AccrueTime EligibleTime"),
    Rule("a batch step has no CPUs or TRES", FAULT, "scontrol show step", rewrite=without_batch_steps_resources),
    Rule("sprio sorts by any field", DELIBERATE, "sprio", dropping("Assoc AssocNorm Site", "sort")),
    Rule("(null) for the cluster", FAULT, "sprio", dropping("Cluster", "column")),
    Rule("an exponent in a narrow column", DELIBERATE, "sshare", dropping("NormShares", "column", r"%-?[1-7]$")),
    Rule("* sorts after any count", FAULT, JOBS, dropping("SCT", "sort")),
    Rule("a task's id hides its array's", FAULT, JOBS, dropping("jobs", text=r"(\d+)_\d+.*\b\1\b(?!_)")),
    Rule("--nodelist matches nothing with all clusters", FAULT, "sacct", without_all_clusters, needs="nodelist"),
    about_rows("--reason finds a run that is not the last", DELIBERATE, "sacct", jobs.REQUEUED, "reason"),
    Rule("a reason picks a script at once", DELIBERATE, "sacct", dropping("reason"), needs="batch-script"),
    Rule("(null) for no TRES weights", FAULT, "sprio", rewrite=replacing(r" *(\(null\)|$)"), needs="weights"),
    about_rows("--truncate counts suspension as running", FAULT, "sacct", jobs.SUSPENDED, "truncate"),
    about_keys("NumTasks=N/A once cancelled", FAULT, jobs.CANCELLED_WHILE_HELD, "NumTasks"),
    about_keys("NumNodes=1-1 when submitted held", FAULT, jobs.STRIDED_ARRAY, "NumNodes"),
    about_keys("an ended job loses its GRES", FAULT, jobs.KILLED_WITH_GPU, "GRES"),
    about_keys("a task's CPUs stay on one socket", DELIBERATE, ON_NODE_WITH_GPU_JOB, "CPU_IDs"),
    about_keys("no AccrueTime in scontrol for tasks or srun", FAULT, WITHOUT_ACCRUE_TIME, "AccrueTime"),
    about_keys("components exclude each other in scontrol", FAULT, jobs.HETEROGENEOUS, "ExcNodeList"),
    about_keys("throttled tasks have times in scontrol", DELIBERATE, jobs.THROTTLED_ARRAY, "EligibleTime"),
    about_keys("a requeued job does not wait, in scontrol", DELIBERATE, jobs.REQUEUED, "AccrueTime|EligibleTime"),
    about_keys("the highest priority, in scontrol", DELIBERATE, jobs.IN_TWO_PARTITIONS, "Priority"),
    about_keys("every waiting job is planned, in scontrol", DELIBERATE, jobs.WAITING_FOR_GPU, "SchedNodeList"),
    Rule("a field twice has one width", FAULT, "sacct|sshare", each_field_once),
    Rule("--steps takes batch for 0", FAULT, STEPS, dropping("steps", text="batch")),
    Rule("a task's batch step is not found", FAULT, "scontrol show step", naming_job_for(r"\d+_\d+\.batch")),
    about_rows("no Reservation in its first second", FAULT, "sacct", jobs.IN_RESERVATION, needs="Reservation"),
    Rule("--units applies to ReqNodes", FAULT, "sacct", dropping("ReqNodes"), needs="units"),
    about_rows(
        "--ncpus counts GPUs", FAULT, "sacct", f"{jobs.KILLED_WITH_GPU}|{jobs.RUNNING_WITH_GPUS}", needs="ncpus"
    ),
    about_rows("--array loses a last task", FAULT, JOBS, f"{jobs.STRIDED_ARRAY}_99", needs="array"),
    about_rows(
        "no AccrueTime for tasks or srun", FAULT, JOBS, f"{jobs.ARRAY_TASKS}|{jobs.STARTED_BY_SRUN}", "AccrueTime"
    ),
    Rule("a title on the wrong side", FAULT, STEPS, rewrite=replacing(" *START_TIME *", "START_TIME")),
    Rule("the title TRES_PER_JOB twice", FAULT, STEPS, dropping("tres-per-node")),
    Rule("ResizeTime is never cut", FAULT, JOBS, dropping("ResizeTime", text=r"\.1\D*$")),
    Rule("OverSubscribe of the first partition only", FAULT, "sinfo", dropping("OverSubscribe")),
    Rule(
        "root gives the reason of no nodes",
        FAULT,
        "sinfo",
        dropping("User UserLong"),
        needs="nodes states dead list-reasons",
    ),
    Rule("a line of several partitions sorts as any", FAULT, "sinfo", rewrite=sorted_by_chance),
    Rule("a reason's partition is any", FAULT, "sinfo", dropping(OF_PARTITION, "column"), needs="list-reasons"),
    Rule("sshare's usage", MEASURED, "sshare", without_usage),
    about_rows("throttled tasks have a priority", DELIBERATE, "sprio", jobs.THROTTLED_ARRAY),
    Rule("a blank line after an error", FAULT, ANY, rewrite=without_lines(r"^\[stderr\] $")),
    about_rows("4294967294 tasks", FAULT, JOBS, jobs.CANCELLED_WHILE_HELD, needs="NumTasks"),
    about_rows("components exclude each other's nodes", FAULT, JOBS, jobs.HETEROGENEOUS, needs="ExcNodes"),
    about_rows("a batch step has no CPUs", FAULT, STEPS, r"\S+\.batch", needs="NumCPUs"),
    Rule("the title VIALBLE", FAULT, JOBS, dropping("SiblingsViableRaw")),
]
