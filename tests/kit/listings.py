"""Everything that the commands list about a cluster, as values that can be compared one by one. upgrade.py uses it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

# One job, node or line of a listing: its values, by the name of their field.
Record = dict[str, str]
Parser = Callable[[str], list[Record]]


def table(text: str) -> list[Record]:
    """Columns between bars, under a line of headings."""
    headings, *rows = (line.split("|") for line in text.splitlines())
    return [dict(zip(headings, row, strict=False)) for row in rows]


def settings(text: str) -> list[Record]:
    """scontrol's paragraphs of Key=Value. A key that comes again in a paragraph is numbered."""
    records = []
    for paragraph in text.split("\n\n"):
        record: Record = {}
        seen: Counter[str] = Counter()
        _, *words = re.split(r"(?:^|\s+)([A-Za-z][\w:/]*)=", paragraph)
        for key, value in zip(words[::2], words[1::2], strict=True):
            seen[key] += 1
            record[f"{key}#{seen[key]}" if key in record else key] = value.strip()
        records.append(record)
    return records


def lines(text: str) -> list[Record]:
    return [{"line": line} for line in text.splitlines()]


def leaves(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}.{index}")
    else:
        yield path, str(value)


def json_list(key: str) -> Parser:
    return lambda text: [dict(leaves(item, "")) for item in json.loads(text)[key]]


SINCE = "-S now-1day"
PERIOD = "start=now-1day end=now+1day"
SQUEUE_FIELDS = (
    "JobArrayID,State,Reason,Dependency,tres-alloc,tres-per-node,tres-per-task,tres-per-job,mem-per-tres,cpus-per-tres,"
    "cpus-per-task,NumTasks,NTPerNode,NTPerSocket,MaxNodes,MaxCPUs,Requeue,RestartCnt,TimeMin,Deadline,Network,Prefer,"
    "HetJobID,HetJobOffset,STDIN,STDOUT,STDERR,admin_comment"
).replace(",", ":|,")

COMMANDS: dict[str, Parser] = {
    "squeue -a -t all -S i -o %all": table,
    f"squeue -a -t all -S i -r -O '{SQUEUE_FIELDS}:'": table,
    "squeue -s -o '%i|%j|%P|%u|%N|%S'": table,
    "squeue -a -t all --json": json_list("jobs"),
    "scontrol -d show job": settings,
    "scontrol show step": settings,
    "scontrol -d show node": settings,
    "scontrol show partition": settings,
    "scontrol show reservation": settings,
    "scontrol show licenses": settings,
    "scontrol --json show job": json_list("jobs"),
    "scontrol --json show node": json_list("nodes"),
    "scontrol --json show partition": json_list("partitions"),
    "scontrol --json show reservation": json_list("reservations"),
    "sinfo -N -o '%N|%P|%T|%C|%E|%H|%u|%G'": table,
    f"sacct -aDP {SINCE} -o ALL": table,
    f"sacct -aD {SINCE} --json": json_list("jobs"),
    f"sacct -aXP {SINCE} -A biology -o JobID,Account": table,
    f"sacct -aXP {SINCE} -r long -o JobID,Partition": table,
    f"sacct -aXP {SINCE} -N n2 -s CD -E now+1day -o JobID,NodeList": table,
    "sacct -j 1 --batch-script": lines,
    "sacctmgr -P show assoc": table,
    "sacctmgr -P show qos": table,
    "sacctmgr -P show user withcoord": table,
    "sacctmgr -P show account withcoord": table,
    "sacctmgr -P show tres": table,
    "sshare -alP": table,
    "sprio -o '%i|%r|%Y|%F|%Q|%N'": table,
    f"sreport -nP -t seconds cluster AccountUtilizationByUser {PERIOD} Accounts=biology": lines,
    f"sreport -nP -t seconds user TopUsage {PERIOD} Accounts=biology": lines,
    "strigger --get": lines,
    "scrontab -l -u kit_ann": lines,
}

# Fields that change with time, or when a daemon starts, in any record.
CHANGED_BY_TIME = re.compile(
    r"CPULoad|FreeMem|LastBusyTime|SlurmdStartTime|cpu_load|(free_mem|last_busy|slurmd_start_time)\.number"
)
# Fields that change with time in a job or step that has not ended.
CHANGED_BY_TIME_UNTIL_THE_END = re.compile(
    r"TIME|TIME_LEFT|RunTime|Suspended|(CPUTime|Elapsed|Planned|PlannedCPU)(RAW|Raw)?"
    r"|(steps\.\d+\.)?time\.(elapsed|suspended|planned\.number)"
)
NOT_ENDED = {"PENDING", "RUNNING", "SUSPENDED"}

# Differences that CHANGELOG.md announces: a pattern for the line that describes one, and what the changelog says.
ANNOUNCED: dict[str, str] = {
    r": (OVER_SUBSCRIBE|OverSubscribe) was 'OK', and is 'NO'": "OverSubscribe is NO unless the job shares",
    r": (\w*SLUID|\S*sluid) was": "squeue and sacct show SLUIDs as Slurm does",
    r": (PRIORITY|Priority|priority\.number) was '\d+', and is '0', for \d+ suspended": "suspension makes priority 0",
    r": (MIN_MEMORY|MinMemoryNode) was '0'": "--mem-per-gpu is shown as the job's memory",
    r": (STD(IN|OUT|ERR)|Std(Out|Err)) was": "a job's files are shown as Slurm shows them",
    r": (REASON|Reason|state_reason) was 'None', and is 'JobHeldUser'": "a job cancelled while held keeps its reason",
    r"show reservation: (TRES|tres) was 'license/": "a reservation's TRES has only licenses that are tracked",
    r"show node: GresUsed was '\(null\)', and is None": "a node without GRES has no GresUsed",
    r"show partition: NodeSets was None": "a partition shows its NodeSets",
    r"^s(queue|control).*json.*: flags(\.\d+)? was": "a job's flags are Slurm's, in its order",
    r": billable_tres\.number was '(\d+)', and is '\1\.0'": "billable_tres is a decimal",
    r": gres_detail\.0 was .*, and is None": "an ended job has no gres_detail",
    r": (cpu_frequency_\w+\.\w+|job_resources\S+\.used|state_description) was '(0|False|)'": "more fields are filled",
    r"^sacct.*: (Flags|flags(\.0)?) was": "Flags say which pass started the job",
    r": ReqCPUFreq\w* was 'Unknown', and is '0'": "a batch step's ReqCPUFreq is 0",
    r": (AllocCPUS|NCPUS) was '\d+', and is '0', for \S+ begun": "a job that has not started has no CPUs",
}


@dataclass
class Listings:
    records: dict[str, list[Record]]

    @property
    def size(self) -> int:
        return sum(len(record) for records in self.records.values() for record in records)

    @property
    def last_job_id(self) -> int:
        return max(int(job["job_id"]) for job in self.records["scontrol --json show job"])


@dataclass
class Differences:
    unexpected: list[str] = field(default_factory=list)
    announced: set[str] = field(default_factory=set)


def without_changing_fields(record: Record) -> Record:
    has_ended = NOT_ENDED.isdisjoint(record.values())
    return {
        name: value
        for name, value in record.items()
        if not CHANGED_BY_TIME.fullmatch(name) and (has_ended or not CHANGED_BY_TIME_UNTIL_THE_END.fullmatch(name))
    }


def read_listings(output_of: Callable[[str], str]) -> Listings:
    records = {}
    for command, parse in COMMANDS.items():
        records[command] = [without_changing_fields(record) for record in parse(output_of(command))]
        if not any(records[command]):
            raise SystemExit(f"{command}: it lists nothing")
    return Listings(records)


def label(record: Record) -> str:
    """Which job, node or account a record is about."""
    names = ("JobID", "JobId", "JOBID", "job_id", "JobName", "NAME", "name", "NodeName", "Account", "User")
    return " ".join(record[name] for name in names if record.get(name)) or next(iter(record.values()), "")


def describe_changes(command: str, before: list[Record], after: list[Record]) -> Iterator[str]:
    """One line for each field that changed, with its first case. A field that is only in `after` is no change."""
    if len(before) != len(after):
        one_sided = set(map(label, before)) ^ set(map(label, after))
        yield f"{command}: {len(before)} records became {len(after)}: {', '.join(sorted(one_sided))}"
        return
    cases: dict[str, list[str]] = {}
    for old, new in zip(before, after, strict=True):
        for name, value in old.items():
            if new.get(name) != value:
                cases.setdefault(name, []).append(f"was {value!r}, and is {new.get(name)!r}, for {label(old)}")
    for name, (first, *others) in cases.items():
        yield f"{command[:40]}: {name} {first}" + (f" (and {len(others)} more)" if others else "")


def differences(before: Listings, after: Listings) -> Differences:
    found = Differences()
    for command in COMMANDS:
        for change in describe_changes(command, before.records[command], after.records[command]):
            announcements = [words for pattern, words in ANNOUNCED.items() if re.search(pattern, change)]
            if announcements:
                found.announced.update(announcements)
            else:
                found.unexpected.append(change)
    return found
