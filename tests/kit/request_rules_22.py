"""What Slurm has changed since 22.05 in the way that it describes any job.

Changes in what a request gets are not listed. compare_requests.py looks those up in 26.05's own answers.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from comparison import ABSENT, Basis, Difference, Rule

RULES_22: list[Rule] = []

Test = Callable[[Difference], bool]


def change(name: str, facts: str) -> Callable[[Test], Test]:
    def add(test: Test) -> Test:
        def explains(difference: Difference) -> bool:
            # Every later version has this field for a job that runs.
            is_22 = difference.slurm["job"] == "runs" and "job.AllocTRES" not in difference.slurm
            return is_22 and bool(re.fullmatch(facts, difference.fact)) and test(difference)

        RULES_22.append(Rule(name, Basis.CHANGED, explains))
        return test

    return add


@change("scontrol has ReqTRES and AllocTRES", r"job\.(Req|Alloc)TRES")
@change("newer variables", r"\w+\.SLURM_(JOB_EXCLUSIVE|JOB_OVERSUBSCRIBE|TRES_PER_TASK|TRES_BIND)")
def is_new(difference: Difference) -> bool:
    return difference.in_slurm == ABSENT


@change("dropped variables", r"\w+\.SLURM_(NODE_ALIASES|JOB_CPUS_PER_NODE_PACK_GROUP_0)")
def is_dropped(difference: Difference) -> bool:
    return difference.in_slalom == ABSENT


@change("a lone srun sets the variables of its options", r"task\.SLURM_(MEM_PER_\w+|GPUS|\w+_PER_(NODE|GPU|SOCKET))")
def is_new_for_srun(difference: Difference) -> bool:
    return difference.in_slurm == ABSENT and difference.question.split()[1] == "srun"


@change("TresPerTask has the CPUs, and a GRES is spelt gres/gpu", r"job\.(TresPer\w+|\w+PerTres)")
def is_spelt_anew(difference: Difference) -> bool:
    def counts(text: str) -> list[str]:
        return re.findall(r"gpu[:=](?:\w+[:=])?(\d+)", text)

    return counts(difference.in_slurm) == counts(difference.in_slalom)


@change("no notice that CPUs cannot be bound, and a warning is in lower case", r"(job|step)\.says")
def says_the_same(difference: Difference) -> bool:
    lines = [line for line in difference.in_slurm.split(" / ") if "lacks support for cpu binding" not in line]
    return (" / ".join(lines).replace("Warning:", "warning:") or ABSENT) == difference.in_slalom
