"""Compare what Slurm and Slalom make of requests for resources.

Each request is a job, from sbatch, salloc or srun, with one step. It runs alone on the profile
`standard` or `threads`. What is compared is whether it is accepted, the allocation, the step's
layout, and the variables of the script and of each task. request_rules.py has the known differences.

Slalom follows Slurm 26.05. Against an older Slurm, a difference is put down to a change since then
only if 26.05's own answer to the same request bears that out. Those answers come from --reference.
The default has them for the first 2,000 requests of seed 1, and can also stand in for Slurm:

    compare.py requests --bin DIR --answers tests/kit/requests-26.05.jsonl.xz
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster
from comparison import Basis, Difference, Facts, Report, Rule, SavedAnswers
from request_generator import Request, generate
from request_probe import probe
from request_rules import RULES

# Slurm otherwise lets a batch job wait for seconds on an idle cluster.
SLURM_SETTINGS = ["SchedulerParameters=batch_sched_delay=0,sched_min_interval=0"]


REFERENCE = Path(__file__).resolve().parent / "requests-26.05.jsonl.xz"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reference", default=REFERENCE, type=Path, metavar="FILE", help="26.05's saved answers")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a slurm.conf line for both")
    parser.add_argument("--jobs", default=1, type=int, metavar="N", help="clusters of each profile at once")
    parser.add_argument("--examples", default=3, type=int, metavar="N", help="requests to print of each group")
    parser.add_argument("--slalom-answers", type=Path, metavar="FILE", help="as --answers, for work on the rules")
    parser.add_argument("requests", nargs="*", metavar="REQUEST", help="as printed, in place of generated ones")


def collect(bin_dir: str, settings: list[str], requests: list[Request], answers: SavedAnswers, jobs: int) -> None:
    """Runs those of the requests that have no answer yet."""
    waiting: dict[str, queue.SimpleQueue[Request]] = {}
    for request in requests:
        if str(request) not in answers.by_question:
            waiting.setdefault(request.profile, queue.SimpleQueue()).put(request)

    starting = threading.Lock()

    def work(profile: str) -> None:
        with contextlib.ExitStack() as stack, contextlib.suppress(queue.Empty):
            # Two that start at once could choose the same port.
            with starting:
                cluster = stack.enter_context(Cluster(bin_dir, profile, settings))
            while True:
                request = waiting[profile].get_nowait()
                answers.add(str(request), probe(cluster, request))
                if sys.stderr.isatty():
                    print(f"{bin_dir}: {len(answers.by_question)} answers", end="\r", file=sys.stderr)

    profiles = list(waiting) * jobs
    with ThreadPoolExecutor(len(profiles) or 1) as pool:
        try:
            list(pool.map(work, profiles))
        finally:
            # After an interrupt, each worker then stops its cluster.
            for profile in waiting:
                waiting[profile] = queue.SimpleQueue()


def distinct_requests(seed: int, count: int) -> list[Request]:
    requests: dict[Request, None] = {}
    index = 0
    while len(requests) < count:
        requests[generate(seed, index)] = None
        index += 1
    return list(requests)


def comparable(slurm: Facts, slalom: Facts) -> tuple[Facts, Facts]:
    """Leaves out the description of a job or a step that only one side ran."""
    left_out: tuple[str, ...] = ()
    messages = ["job.says", "step.says"]
    if slurm["job"] != slalom["job"]:
        left_out = ("job.", "script.", "step", "task.")
        messages.remove("step.says")
    elif slurm.get("step") != slalom.get("step"):
        left_out = ("step.", "task.")

    def kept(facts: Facts) -> Facts:
        return {fact: value for fact, value in facts.items() if fact in messages or not fact.startswith(left_out)}

    return kept(slurm), kept(slalom)


def changed_since(slurm: SavedAnswers, slalom: SavedAnswers, reference: SavedAnswers) -> Rule:
    """Explains a fact if 26.05 differs from the older Slurm in it, and from Slalom at most as a rule allows."""

    def explains(difference: Difference) -> bool:
        question, fact = difference.question, difference.fact
        later = reference.by_question.get(question)
        if later is None or later.get(fact) == slurm.by_question[question].get(fact):
            return False
        remaining = Difference(question, fact, *comparable(later, slalom.by_question[question]))
        if fact not in remaining.slurm | remaining.slalom and later["job"] != remaining.slalom["job"]:
            remaining = dataclasses.replace(remaining, fact="job")
        return remaining.in_slurm == remaining.in_slalom or any(rule.explains(remaining) for rule in RULES)

    return Rule("Slurm 26.05 answers otherwise", Basis.CHANGED, explains)


def run(args: argparse.Namespace) -> int:
    requests = [Request.parse(text) for text in args.requests] or distinct_requests(args.seed, args.count)
    slurm = SavedAnswers(args.answers)
    collect(args.slurm, SLURM_SETTINGS + args.set, requests, slurm, args.jobs)
    if not args.bin:
        return 0
    slalom = SavedAnswers(args.slalom_answers)
    collect(args.bin, args.set, requests, slalom, args.jobs)
    report = Report([*RULES, changed_since(slurm, slalom, SavedAnswers(args.reference))])
    for question in map(str, requests):
        report.add(question, *comparable(slurm.by_question[question], slalom.by_question[question]))
    report.print_unexplained(args.examples)
    report.print_summary("requests")
    return int(bool(report.unexplained))
