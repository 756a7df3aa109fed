"""Makes up queries about the cluster of query_state.sh: filters, formats, sorts and variables.

Each command has a table of options. A row has the option's long name, its letter, and the values that it may be
given. Now and then a value is an empty or a wrong one in their place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random

import query_fields
from query import Part, Query
from query_jobs import JOB_COUNT, job_id

ODD_VALUES = ["", "nothing", "0", "-1", ",", "a b"]
ODD_VALUE_CHANCE = 0.06

ARRAY_TASKS = [job_id(5, "_2"), job_id(16, "_1"), job_id(16, "_5"), job_id(16, "_[0-3]"), job_id(29, "_8")]
STEPS = [job_id(0, ".1"), job_id(10, ".0"), job_id(10, ".batch"), job_id(11, ".0"), job_id(16, "_1.batch")]
COMPONENTS = [job_id(19, "+0"), job_id(19, "+1")]
JOBS = [job_id(offset) for offset in range(JOB_COUNT + 2)] + ARRAY_TASKS + COMPONENTS
USERS = ["kit_ann", "kit_bob", "root", "61001", "daemon"]
ACCOUNTS = ["physics", "biology", "root", "Biology"]
PARTITIONS = ["debug", "long", "gpu", "secret", "bobs", "closed", "GPU"]
QOS = ["normal", "high", "low", "HIGH"]
NODES = ["n1", "n2", "n3", "n4", "n5", "n6", "n7", "n[1-3]", "n[2,6-7]"]
NAMES = ["solver", "Trainer", "trainer", "tasks", "done", "sweep", "pair", "left", "batch", "long name of a job"]
JOB_STATES = ["PD", "R", "S", "CD", "CA", "F", "running", "Pending", "COMPLETED", "CG", "TO", "RQ"]
NODE_STATES = [
    "idle",
    "alloc",
    "mixed",
    "MIX",
    "down",
    "drain",
    "drained",
    "draining",
    "resv",
    "maint",
    "comp",
    "unk",
    "fail",
    "no_respond",
    "planned",
]
NODE_STATES += ["~down", "mix+drain", "idle&drain", "mix+~resv"]
TIME_FORMATS = ["standard", "%Y", "%F %Z"]


@dataclass(frozen=True)
class Option:
    long: str
    letter: str = ""
    # None for a flag.
    values: Sequence[str] | None = None
    is_list: bool = False
    variable: str = ""
    # Its value must follow it without a blank.
    is_attached: bool = False


def listed(long: str, letter: str, values: Sequence[str], variable: str = "") -> Option:
    return Option(long, letter, values, is_list=True, variable=variable)


SQUEUE_OPTIONS = [
    listed("account", "A", ACCOUNTS, "SQUEUE_ACCOUNT"),
    Option("all", "a", variable="SQUEUE_ALL"),
    Option("array", "r", variable="SQUEUE_ARRAY"),
    Option("clusters", "M", ["kit", "all"], variable="SLURM_CLUSTERS"),
    Option("expand-patterns"),
    Option("hide"),
    Option("jobs", "j", JOBS, is_list=True, is_attached=True),
    listed("licenses", "L", ["solver", "mesh"], "SQUEUE_LICENSES"),
    Option("local", variable="SQUEUE_LOCAL"),
    Option("long", "l"),
    Option("me"),
    listed("name", "n", NAMES, "SQUEUE_NAMES"),
    Option("noconvert"),
    listed("nodelist", "w", NODES),
    Option("noheader", "h"),
    Option("notme"),
    Option("only-job-state"),
    listed("partition", "p", PARTITIONS, "SQUEUE_PARTITION"),
    Option("priority", "P", variable="SQUEUE_PRIORITY"),
    listed("qos", "q", QOS, "SQUEUE_QOS"),
    listed("reservation", "R", ["course", "repair"]),
    Option("running-over", "", ["1-0", "10:00:00"]),
    Option("running-under", "", ["1-0", "10:00:00"]),
    Option("start"),
    listed("states", "t", [*JOB_STATES, "all", "all", "ALL"], "SQUEUE_STATES"),
    listed("user", "u", USERS, "SQUEUE_USERS"),
]

SINFO_OPTIONS = [
    Option("all", "a", variable="SINFO_ALL"),
    Option("clusters", "M", ["kit", "all"], variable="SLURM_CLUSTERS"),
    Option("dead", "d"),
    Option("exact", "e"),
    Option("future", "F"),
    Option("hide"),
    Option("list-reasons", "R"),
    Option("local", variable="SINFO_LOCAL"),
    Option("long", "l"),
    Option("noconvert"),
    Option("Node", "N"),
    listed("nodes", "n", NODES),
    Option("noheader", "h"),
    listed("partition", "p", PARTITIONS, "SINFO_PARTITION"),
    Option("reservation", "T"),
    Option("responding", "r"),
    listed("states", "t", NODE_STATES),
    Option("summarize", "s"),
]

SACCT_OPTIONS = [
    listed("accounts", "A", ACCOUNTS),
    Option("allclusters", "L"),
    Option("allocations", "X"),
    Option("allusers", "a"),
    Option("array"),
    Option("batch-script", "B"),
    Option("brief", "b"),
    Option("clusters", "M", ["kit", "all"]),
    listed("constraints", "C", ["intel", "amd", "ib"]),
    Option("delimiter", "", [";", "::"]),
    Option("duplicates", "D"),
    Option("endtime", "E", ["now", "now+1hours", "now-3days", "2036-01-01", "2020-02-03T04:05"]),
    Option("expand-patterns"),
    listed("flags", "F", ["SchedSubmit", "SchedMain", "SchedBackfill", "StartReceived"]),
    listed("gid", "g", USERS),
    listed("jobs", "j", JOBS + STEPS),
    Option("local", variable="SACCT_LOCAL"),
    listed("name", "", NAMES),
    Option("ncpus", "I", ["1", "2", "3-8", "1k"]),
    Option("nnodes", "i", ["1", "2", "1-2"]),
    Option("noconvert"),
    listed("nodelist", "N", NODES),
    Option("noheader", "n"),
    Option("parsable", "p"),
    Option("parsable2", "P"),
    listed("partition", "r", PARTITIONS),
    listed("qos", "q", QOS),
    listed("reason", "R", ["None", "Licenses", "JobArrayTaskLimit", "PartitionDown", "Dependency"]),
    Option("starttime", "S", ["now-3days", "now-5hours", "2020-02-03", "020320", "02/03/20-04:05", "now+1days"]),
    listed("state", "s", JOB_STATES),
    Option("timelimit-max", "K", ["20", "5:00:00", "7-0"]),
    Option("timelimit-min", "k", ["10", "20", "5:00:00"]),
    Option("truncate", "T"),
    listed("uid", "u", USERS),
    Option("units", "", ["K", "M", "G", "t"]),
    Option("use-local-uid"),
    Option("whole-hetjob", "", ["yes", "no"], is_attached=True),
]

SPRIO_OPTIONS = [
    Option("jobs", "j", JOBS[20:], is_list=True, is_attached=True),
    Option("long", "l"),
    Option("noheader", "h"),
    Option("norm", "n"),
    listed("partition", "p", PARTITIONS),
    listed("user", "u", USERS),
    Option("weights", "w"),
]

SSHARE_OPTIONS = [
    listed("accounts", "A", ACCOUNTS),
    Option("all", "a"),
    Option("noheader", "n"),
    Option("parsable", "p"),
    Option("parsable2", "P"),
    listed("users", "u", USERS),
    Option("Users", "U"),
]

SCONTROL_OPTIONS = [Option("all", "a"), Option("details", "d"), Option("oneliner", "o"), Option("hide")]
SCONTROL_SUBJECTS = {
    "job": JOBS,
    "step": STEPS + JOBS[10:12],
    "node": NODES,
    "partition": PARTITIONS,
    "reservation": ["course", "repair"],
    "licenses": ["solver", "mesh"],
    "hostnames": NODES,
}


def some_options(random: Random, table: Sequence[Option], most: int) -> list[Part]:
    return [spell(random, option) for option in random.choices(table, k=random.randint(0, most))]


def some_value(random: Random, values: Sequence[str], is_list: bool) -> str:
    if random.random() < ODD_VALUE_CHANCE:
        return random.choice(ODD_VALUES)
    return ",".join(random.choices(values, k=random.choice([1, 1, 2, 3]) if is_list else 1))


def spell(random: Random, option: Option) -> Part:
    """The option by its letter, its name or its variable."""
    value = None if option.values is None else some_value(random, option.values, option.is_list)
    if option.variable and random.random() < 0.2:
        return Part("variable", option.long, (f"{option.variable}={'1' if value is None else value}",))
    if not option.letter or random.random() < 0.4:
        return Part("option", option.long, (f"--{option.long}" + ("" if value is None else f"={value}"),))
    if value is None:
        return Part("option", option.long, (f"-{option.letter}",))
    if option.is_attached:
        return Part("option", option.long, (f"-{option.letter}{value}",))
    return Part("option", option.long, (f"-{option.letter}", value))


def surroundings(random: Random) -> list[Part]:
    """Who asks, and the variables that every command reads."""
    parts = []
    if random.random() < 0.4:
        parts.append(Part("user", "user", (random.choice(["kit_ann", "kit_bob"]),)))
    if random.random() < 0.08:
        parts.append(Part("variable", "time-format", (f"SLURM_TIME_FORMAT={random.choice(TIME_FORMATS)}",)))
    if random.random() < 0.05:
        parts.append(Part("variable", "bitstr-len", (f"SLURM_BITSTR_LEN={random.choice([0, 6, 12, 200])}",)))
    return parts


def fields_of(table: str) -> list[tuple[str, str]]:
    """Each field's letter, which may be empty, and its name."""
    return [(field.rpartition("=")[0], field.rpartition("=")[2]) for field in table.split()]


def some_width(random: Random, name: str) -> int:
    if name in query_fields.PATH_FIELDS.split():
        return 90
    if name in query_fields.CLOCK_FIELDS.split():
        return random.choice([20, 25])
    return random.choice([1, 3, 6, 12, 30])


def some_size(random: Random, name: str) -> str:
    return random.choice(["", f"{some_width(random, name)}", f".{some_width(random, name)}"])


def shows_clock(names: list[str]) -> bool:
    return any(name in query_fields.CLOCK_FIELDS.split() for name in names)


def some_separator(random: Random, names: list[str]) -> str:
    """A time must not run into the digits beside it."""
    return random.choice([" ", "|", "|" if shows_clock(names) else ""])


def lettered_columns(random: Random, table: str) -> list[Part]:
    lettered = [field for field in fields_of(table) if field[0]]
    chosen = random.choices(lettered, k=random.randint(1, 5))
    return [Part("column", name, (f"%{some_size(random, name)}{letter}",)) for letter, name in chosen]


def named_columns(random: Random, table: str) -> list[Part]:
    names = [name for _, name in random.choices(fields_of(table), k=random.randint(1, 5))]
    columns = []
    for name in names:
        spelling = random.choice([name, name.lower()])
        if name in query_fields.PATH_FIELDS.split() or shows_clock(names) or random.random() < 0.6:
            spelling += f":{some_size(random, name)}{some_separator(random, names)}"
        columns.append(Part("column", name, (spelling,)))
    return columns


def accounting_columns(random: Random, table: str) -> list[Part]:
    columns = []
    for _, name in random.choices(fields_of(table), k=random.randint(1, 5)):
        spelling = random.choice([name, name.lower(), name.upper()])
        if name in query_fields.PATH_FIELDS.split() or random.random() < 0.4:
            spelling += f"%{random.choice(['', '-'])}{some_width(random, name)}"
        columns.append(Part("column", name, (spelling,)))
    return columns


def sort_keys(random: Random, table: str) -> list[Part]:
    if random.random() > 0.3:
        return []
    lettered = [field for field in fields_of(table) if field[0]]
    chosen = random.choices(lettered, k=random.randint(1, 2))
    return [Part("sort", name, (random.choice(["", "+", "-"]) + letter,)) for letter, name in chosen]


def with_format(random: Random, command: str, parts: list[Part], table: str, variables: Sequence[str]) -> Query:
    """Adds no format, or one of letters, or one of names. `variables` stand for those two."""
    style = random.choices(["none", "letters", "names"], [1, 2, 2] if len(variables) == 2 else [2, 2, 1])[0]
    is_typed = random.random() < 0.9
    if style == "letters":
        option = "-o" if is_typed else variables[0]
        columns = lettered_columns(random, table)
        return Query(command, (*parts, *columns), option, some_separator(random, [column.name for column in columns]))
    if style == "names" and command != "sprio":
        option = "-O" if is_typed or len(variables) < 2 else variables[1]
        return Query(command, (*parts, *named_columns(random, table)), option)
    return Query(command, tuple(parts))


def squeue(random: Random) -> Query:
    parts = surroundings(random) + some_options(random, SQUEUE_OPTIONS, 3) + sort_keys(random, query_fields.SQUEUE_JOBS)
    if random.random() < 0.3:
        parts.append(Part("option", "states", ("-t", "all")))
    return with_format(random, "squeue", parts, query_fields.SQUEUE_JOBS, ["SQUEUE_FORMAT", "SQUEUE_FORMAT2"])


def squeue_steps(random: Random) -> Query:
    table = query_fields.SQUEUE_STEPS
    parts = surroundings(random) + some_options(random, SQUEUE_OPTIONS, 2) + sort_keys(random, table)
    if random.random() < 0.3:
        parts.append(Part("operand", "steps", (some_value(random, STEPS, is_list=True),)))
    return with_format(random, "squeue --steps", parts, table, ["SQUEUE_FORMAT", "SQUEUE_FORMAT2"])


def sinfo(random: Random) -> Query:
    parts = surroundings(random) + some_options(random, SINFO_OPTIONS, 3) + sort_keys(random, query_fields.SINFO)
    return with_format(random, "sinfo", parts, query_fields.SINFO, ["SINFO_FORMAT"])


def sacct(random: Random) -> Query:
    parts = surroundings(random) + some_options(random, SACCT_OPTIONS, 4)
    if random.random() < 0.8:
        parts += accounting_columns(random, query_fields.SACCT)
    return Query("sacct", tuple(parts), "-o" if random.random() < 0.9 else "SACCT_FORMAT")


def sprio(random: Random) -> Query:
    parts = surroundings(random) + some_options(random, SPRIO_OPTIONS, 2) + sort_keys(random, query_fields.SPRIO)
    return with_format(random, "sprio", parts, query_fields.SPRIO, ["SPRIO_FORMAT"])


def sshare(random: Random) -> Query:
    parts = surroundings(random) + some_options(random, SSHARE_OPTIONS, 3)
    return Query("sshare", (*parts, *accounting_columns(random, query_fields.SSHARE)))


def scontrol(random: Random) -> Query:
    subject = random.choices(list(SCONTROL_SUBJECTS), [6, 2, 3, 3, 1, 1, 1])[0]
    parts = surroundings(random) + some_options(random, SCONTROL_OPTIONS, 2)
    if subject == "hostnames" or random.random() < 0.85:
        parts.append(Part("operand", subject, (some_value(random, SCONTROL_SUBJECTS[subject], is_list=False),)))
    return Query(f"scontrol show {subject}", tuple(parts))


# How often each is asked.
WEIGHTS: dict[Callable[[Random], Query], int] = {
    squeue: 28,
    squeue_steps: 6,
    sinfo: 22,
    sacct: 26,
    sprio: 5,
    sshare: 2,
    scontrol: 11,
}


def queries(seed: int) -> Iterator[Query]:
    for number in count():
        random = Random(f"{seed}/{number}")
        yield random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0](random)
