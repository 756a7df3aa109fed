"""The known differences between Slurm's and Slalom's answers to requests for resources.

Each rule names the facts that it may explain, and tests the request and both answers. A deliberate
one is named as its row of the compatibility page is. The facts are described in request_probe.py.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from comparison import ABSENT, Basis, Difference, Facts, Rule
from request_generator import Request

RULES: list[Rule] = []

# Groups of facts that have one cause.
JOB_OUTCOME = r"job|job\.says|step\.says"
STEP_OUTCOME = r"step|step\.says"
NODE_NAMES = r"\w+\.(NodeList|SLURMD_NODENAME|SLURM_(\w+_)?NODELIST|SLURM_TOPOLOGY_ADDR)"
STEP_CPUS = r"step\.(CPUs|TRES)|task\.SLURM_CPUS_ON_NODE"
JOB_CPUS = rf"job\.(NumCPUs|AllocTRES|CPUs|Mem|CPU_IDs)|\w+\.SLURM_(JOB_CPUS_PER_NODE|CPUS_ON_NODE)|{STEP_CPUS}"
STEP_GPUS = r"step\.TRES|task\.(CUDA_VISIBLE_DEVICES|SLURM_(STEP_GPUS|GPUS_ON_NODE))"
JOB_GPUS = rf"job\.(AllocTRES|GPUs)|\w+\.(CUDA_VISIBLE_DEVICES|SLURM_(JOB_GPUS|GPUS_ON_NODE))|{STEP_GPUS}"
RANKS = r"\w+\.SLURM_(STEP_)?TASKS_PER_NODE|task\.(SLURM_(GTIDS|LOCALID|NODEID|TOPOLOGY_ADDR)|SLURMD_NODENAME)"


class Case:
    """A difference, with the request's options by name."""

    def __init__(self, difference: Difference) -> None:
        request = Request.parse(difference.question)
        self.command = request.command
        self.has_threads = request.profile == "threads"
        self.job = dict(option[2:].partition("=")[::2] for option in request.job)
        self.step = dict(option[2:].partition("=")[::2] for option in request.step)
        self.slurm = difference.slurm
        self.slalom = difference.slalom
        self.values = (difference.in_slurm, difference.in_slalom)

    def both(self, fact: str) -> tuple[str, str]:
        """In Slurm, and in Slalom."""
        return self.slurm.get(fact, ABSENT), self.slalom.get(fact, ABSENT)

    def agrees_on(self, *facts: str) -> bool:
        return all(self.slurm.get(fact) == self.slalom.get(fact) for fact in facts)

    def count(self, option: str, default: int = 0) -> int:
        """The job's count, or the high end of its range."""
        return int(re.split("[-:]", self.job.get(option, str(default)))[-1])

    def has_gpus(self) -> bool:
        return bool(re.search(r"\d", self.slurm.get("job.GPUs", "")))

    def slurm_says(self, pattern: str) -> bool:
        return any(re.search(pattern, self.slurm.get(fact, "")) for fact in ("job.says", "step.says"))


Test = Callable[[Case], bool]


def rule(basis: Basis, name: str, facts: str) -> Callable[[Test], Test]:
    def add(test: Test) -> Test:
        def explains(difference: Difference) -> bool:
            return bool(re.fullmatch(facts, difference.fact)) and test(Case(difference))

        RULES.append(Rule(name, basis, explains))
        return test

    return add


def counts(facts: Facts, fact: str) -> list[int]:
    return [int(word) for word in facts.get(fact, "").split()]


def tres(text: str) -> dict[str, float]:
    """Memory is in megabytes."""
    found = re.findall(r"([\w/]+)=([\d.]+)(G?)", text)
    return {name: float(count) * (1024 if unit else 1) for name, count, unit in found}


@rule(Basis.DELIBERATE, "A job or step that can never start", JOB_OUTCOME)
def job_never_starts(case: Case) -> bool:
    return case.both("job") == ("waits", "refused")


@rule(Basis.DELIBERATE, "A job or step that can never start", STEP_OUTCOME)
def step_never_starts(case: Case) -> bool:
    return case.both("step") == ("waits", "refused")


@rule(Basis.DELIBERATE, "`SLURM_CPU_BIND` without `task/affinity`", r"task\.SLURM_CPU_BIND\w*")
def binding_that_is_not_applied(case: Case) -> bool:
    return case.values[1] == ABSENT


@rule(Basis.DELIBERATE, "`SLURM_GPUS_PER_TASK`", r"\w+\.SLURM_GPUS_PER_TASK")
def gpus_per_task_variable(case: Case) -> bool:
    return case.values[0] == ABSENT and "gpus-per-task" in case.job | case.step


@rule(Basis.DELIBERATE, "`ReqTRES`", r"job\.ReqTRES")
def least_that_would_do(case: Case) -> bool:
    """Slalom's is no less than Slurm's, and no more than what the job then gets."""
    in_slurm, in_slalom = map(tres, case.values)
    allocated = tres(case.slalom["job.AllocTRES"])
    return all(in_slurm.get(name, 0) <= count <= allocated.get(name, 0) for name, count in in_slalom.items())


@rule(Basis.DELIBERATE, "Which nodes a job gets", NODE_NAMES)
def shortest_run_of_nodes(case: Case) -> bool:
    """Only these options break the row of nodes into runs."""
    breaks_row = bool({"exclude", "nodelist"} & case.job.keys())
    return breaks_row and case.agrees_on("job.NumNodes") and not case.agrees_on("job.NodeList")


@rule(Basis.DELIBERATE, "Which cores a job with GPUs gets", r"job\.CPU_IDs")
def cores_beside_gpus(case: Case) -> bool:
    return case.has_gpus() and case.agrees_on("job.CPUs")


@rule(Basis.FAULT, "--hint=multithread sets SLURM_NTASKS_PER_CORE to 65535", r"\w+\.SLURM_NTASKS_PER_CORE")
def unlimited_tasks_per_core(case: Case) -> bool:
    return case.values == ("65535", ABSENT)


@rule(
    Basis.FAULT, "a step with no memory of its own is not told its distribution", r"step\.Dist|task\.SLURM_DISTRIBUTION"
)
def distribution_depends_on_memory(case: Case) -> bool:
    return "task.SLURM_DISTRIBUTION" not in case.slurm and case.slurm["step.Dist"] == "Block"
