"""Makes up requests for resources, for `compare.py requests`.

Most are shaped like real job headers: a size, and perhaps memory, GPUs and a word on threads or
placement. The rest combine any options. A few of either kind have a count of zero.
"""

from __future__ import annotations

import random
import re
from dataclasses import dataclass

# Each option's values. One that is listed twice is twice as likely, and "" is for an option without a value.
VALUES = {
    "nodes": "1 1 1 2 2 2 3 4 1-2 1-3 2-4",
    "ntasks": "1 1 2 2 3 4 4 5 6 8 12 16",
    "ntasks-per-node": "1 1 2 2 3 4 8",
    "ntasks-per-socket": "1 2",
    "ntasks-per-core": "1 1 2",
    "ntasks-per-gpu": "1 2",
    "cpus-per-task": "1 2 2 2 3 4 4 8",
    "cpus-per-gpu": "1 2 3 4",
    "mincpus": "2 3 4 8",
    "hint": "nomultithread nomultithread nomultithread multithread compute_bound memory_bound",
    "threads-per-core": "1 1 1 2",
    "sockets-per-node": "1 2",
    "cores-per-socket": "1 2 4",
    "extra-node-info": "1 2 1:2 2:2 2:2:1 1:1:1 2:2:2 *:*:1",
    "mem": "0 500M 1G 4G 16000 20G",
    "mem-per-cpu": "200 500M 1G 2000 3G",
    "mem-per-gpu": "700M 4G 9G",
    "gres": "gpu gpu:1 gpu:1 gpu:2 gpu:2 gpu:a100:1 gpu:v100:2 gpu:3",
    "gpus": "1 1 2 2 3 4 a100:1 v100:2",
    "gpus-per-node": "1 1 2 2 v100:1",
    "gpus-per-task": "1 1 1 2",
    "gpus-per-socket": "1",
    "distribution": "block cyclic cyclic plane=2 plane=3 block:block block:cyclic cyclic:block cyclic:cyclic"
    " *:block block:*:* block,pack cyclic,nopack block:fcyclic",
    "exclusive": "",
    "overcommit": "",
    "spread-job": "",
    "use-min-nodes": "",
    "contiguous": "",
    "nodelist": "n2 n3 n[1-2] n[3-4] n2,n4",
    "exclude": "n1 n3 n[1-2]",
    "constraint": "intel amd ib",
    "partition": "gpu long",
    "exact": "",
    "overlap": "",
    "relative": "0 1",
}
ONLY_FOR_STEPS = ("exact", "overlap", "relative")
ONLY_FOR_JOBS = ("spread-job", "use-min-nodes", "contiguous", "partition", "constraint", "mincpus")

# The parts of a usual header: how likely each is, and the options that it may consist of.
USUAL_JOB = [
    (0.9, "nodes ntasks ntasks nodes+ntasks nodes+ntasks nodes+ntasks-per-node nodes+ntasks-per-node"
          " ntasks+ntasks-per-node ntasks-per-node nodes+ntasks+ntasks-per-node"),
    (0.5, "cpus-per-task"),
    (0.4, "mem mem mem-per-cpu"),
    (0.3, "gres gres gres gpus gpus-per-node gpus-per-node gpus-per-task gpus+cpus-per-gpu gres+mem-per-gpu"),
    (0.25, "hint hint hint threads-per-core threads-per-core ntasks-per-core"),
    (0.2, "exclusive"),
    (0.15, "distribution"),
    (0.1, "nodelist exclude constraint partition"),
]  # fmt: skip
USUAL_STEP = [
    (0.7, "ntasks ntasks ntasks nodes nodes+ntasks nodes+ntasks ntasks-per-node"),
    (0.3, "cpus-per-task"),
    (0.25, "exact exclusive overlap"),
    (0.1, "mem mem-per-cpu"),
    (0.1, "hint threads-per-core"),
    (0.15, "distribution"),
]
USUAL_GPU_STEP = [*USUAL_STEP, (0.4, "gres gpus gpus-per-node gpus-per-task")]

CHANCE_OF_USUAL = 0.7
CHANCE_OF_ZERO = 0.04
CHANCE_OF_PLAIN_STEP_IN_SCRIPT = 0.7


@dataclass(frozen=True)
class Request:
    """A job, and under sbatch or salloc one step in it. Options are in the form `--name=value`."""

    profile: str
    command: str
    job: tuple[str, ...]
    step: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = [f"{self.profile}:", self.command, *self.job]
        if self.command != "srun":
            words += ["srun", *self.step]
        return " ".join(words)

    @staticmethod
    def parse(text: str) -> Request:
        profile, command, *words = text.split()
        step_start = words.index("srun") if "srun" in words else len(words)
        return Request(profile.rstrip(":"), command, tuple(words[:step_start]), tuple(words[step_start + 1 :]))


def generate(seed: int, index: int) -> Request:
    dice = random.Random(f"{seed}:{index}")
    profile = dice.choice(["standard", "threads"])
    command = dice.choice(["sbatch", "srun", "salloc"])
    is_usual = dice.random() < CHANCE_OF_USUAL
    names = usual_names(dice, USUAL_JOB) if is_usual else any_names(dice, ONLY_FOR_STEPS, most=5)
    job = with_values(dice, names, draws=1)
    if command == "srun" or (command == "sbatch" and dice.random() < CHANCE_OF_PLAIN_STEP_IN_SCRIPT):
        return Request(profile, command, job)
    if dice.random() < CHANCE_OF_USUAL:
        has_gpus = any("gpu" in option for option in job)
        names = usual_names(dice, USUAL_GPU_STEP if has_gpus else USUAL_STEP)
    else:
        names = any_names(dice, ONLY_FOR_JOBS, most=3)
    # The least of two values, so that most steps fit their jobs.
    return Request(profile, command, job, with_values(dice, names, draws=2))


def usual_names(dice: random.Random, parts: list[tuple[float, str]]) -> list[str]:
    names = []
    for chance, choices in parts:
        if dice.random() < chance:
            names += dice.choice(choices.split()).split("+")
    return names


def any_names(dice: random.Random, left_out: tuple[str, ...], most: int) -> list[str]:
    names = [name for name in VALUES if name not in left_out]
    chosen = dice.sample(names, dice.randint(1, most))
    for name in ("nodes", "ntasks"):
        if name not in chosen and dice.random() < 0.3:
            chosen.append(name)
    return sorted(chosen, key=names.index)


def with_values(dice: random.Random, names: list[str], draws: int) -> tuple[str, ...]:
    options = []
    for name in names:
        values = VALUES[name].split()
        if not values:
            options.append(f"--{name}")
            continue
        drawn = dice.choices(values, k=draws)
        value = min(drawn, key=int) if all(value.isdigit() for value in drawn) else drawn[0]
        options.append(f"--{name}={value}")
    if options and dice.random() < CHANCE_OF_ZERO:
        position = dice.randrange(len(options))
        options[position] = re.sub(r"(?<=[=:])\d+[MG]?$", "0", options[position])
    return tuple(options)
