"""Checks a job's allocation against the counts in its options, as the manual describes them.

Where Slurm cannot place a job there is no answer to compare with, so the rules ask this instead.
"""

from __future__ import annotations

import re

from comparison import Facts
from request_probe import numbers

# In both profiles.
SOCKETS = 2
CPUS_PER_SOCKET = 4


def cpus_by_node(facts: Facts) -> list[int]:
    return [int(count) for count in facts.get("job.CPUs", "").split()]


def gpus_by_node(facts: Facts) -> list[int]:
    return [len(numbers(ranges)) for ranges in facts.get("job.GPUs", "").split()]


def sockets_by_node(facts: Facts) -> list[int]:
    """On how many sockets the job has CPUs."""
    on_nodes = [numbers(ranges) for ranges in facts.get("job.CPU_IDs", "").split()]
    return [len({cpu // CPUS_PER_SOCKET for cpu in cpus}) for cpus in on_nodes]


def unmet_counts(options: dict[str, str], facts: Facts) -> list[str]:
    """The options that a running job's allocation does not meet."""
    cpus = cpus_by_node(facts)
    gpus = gpus_by_node(facts)
    nodes = len(cpus)
    tasks = int(facts["job.NumTasks"])
    tasks_with_cpus = nodes if "overcommit" in options else tasks

    def count(option: str) -> int:
        """The high end of a range. A GRES without a number is one."""
        last = re.split("[-:]", options.get(option, "0"))[-1]
        return int(last) if last.isdigit() else 1

    fewest_nodes = int(options.get("nodes", "1").partition("-")[0])
    is_met = {
        "nodes": min(fewest_nodes, tasks) <= nodes <= count("nodes"),
        "ntasks": tasks == count("ntasks"),
        "ntasks-per-node": tasks <= nodes * count("ntasks-per-node"),
        "ntasks-per-socket": tasks <= nodes * SOCKETS * count("ntasks-per-socket"),
        "ntasks-per-gpu": tasks <= sum(gpus) * count("ntasks-per-gpu"),
        "cpus-per-task": sum(cpus) >= tasks_with_cpus * count("cpus-per-task"),
        "cpus-per-gpu": "exclusive" in options or sum(cpus) >= sum(gpus) * count("cpus-per-gpu"),
        "mincpus": min(cpus) >= count("mincpus"),
        "gres": min(gpus) >= count("gres"),
        "gpus": sum(gpus) >= count("gpus"),
        "gpus-per-node": min(gpus) >= count("gpus-per-node"),
        "gpus-per-socket": min(gpus) >= count("gpus-per-socket"),
        "gpus-per-task": sum(gpus) >= tasks * count("gpus-per-task"),
    }
    unmet = [option for option in options if not is_met.get(option, True)]
    return unmet if sum(cpus) >= tasks_with_cpus else [*unmet, "ntasks"]
