"""Compare what Slurm and Slalom make of requests for resources.

Each request is a job, from sbatch, salloc or srun, with one step. It runs alone on the profile
`standard` or `threads`. What is compared is whether it is accepted, the allocation, the step's
layout, and the variables of the script and of each task. request_rules.py has the known differences.

Slalom follows Slurm 26.05. Against 22.05, a difference is put down to a change since then only if
request_rules_22.py has it, or 26.05's own answer bears it out. Those answers come from --reference.
The default has them for the first 2,000 requests of seed 1, and can also stand in for Slurm:

    compare.py requests --bin DIR --answers tests/kit/requests-26.05.jsonl.xz
"""

from __future__ import annotations

import argparse
import contextlib
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Cluster
from comparison import Basis, Difference, Facts, Report, Rule, SavedAnswers
from request_generator import Request, generate
from request_probe import make_busy, probe
from request_rules import RULES
from request_rules_22 import RULES_22

# Slurm otherwise lets a batch job wait for seconds on an idle cluster.
SLURM_SETTINGS = ["SchedulerParameters=batch_sched_delay=0,sched_min_interval=0"]


REFERENCE = Path(__file__).resolve().parent / "requests-26.05.jsonl.xz"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reference", default=REFERENCE, type=Path, metavar="FILE", help="26.05's saved answers")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a slurm.conf line for both")
    parser.add_argument("--busy", action="store_true", help="let other jobs hold parts of three nodes")
    parser.add_argument("--jobs", default=1, type=int, metavar="N", help="clusters of each profile at once")
    parser.add_argument("--examples", default=3, type=int, metavar="N", help="requests to print of each group")
    parser.add_argument("--slalom-answers", type=Path, metavar="FILE", help="as --answers, for work on the rules")
    parser.add_argument("requests", nargs="*", metavar="REQUEST", help="as printed, in place of generated ones")


def collect(
    bin_dir: str, settings: list[str], requests: list[Request], answers: SavedAnswers, args: argparse.Namespace
) -> None:
    """Runs those of the requests that have no answer yet."""
    waiting: dict[str, queue.SimpleQueue[Request]] = {}
    for request in requests:
        if str(request) not in answers.by_question:
            waiting.setdefault(request.profile, queue.SimpleQueue()).put(request)

    unusual = " ".join([*args.set, "busy"] if args.busy else args.set)
    about_cluster = {"cluster": unusual} if unusual else {}
    starting = threading.Lock()

    def work(profile: str) -> None:
        with contextlib.ExitStack() as stack, contextlib.suppress(queue.Empty):
            # Two that start at once could choose the same port.
            with starting:
                cluster = stack.enter_context(Cluster(bin_dir, profile, settings))
            if args.busy:
                make_busy(cluster)
            while True:
                request = waiting[profile].get_nowait()
                answers.add(str(request), probe(cluster, request) | about_cluster)
                if sys.stderr.isatty():
                    print(f"{bin_dir}: {len(answers.by_question)} answers", end="\r", file=sys.stderr)

    profiles = list(waiting) * args.jobs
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


def compared_facts(slurm: Facts, slalom: Facts) -> list[str]:
    """Leaves out the description of a job or a step that only one side ran."""
    if slurm["job"] != slalom["job"]:
        return ["job", "job.says"]
    facts = list(slurm | slalom)
    if slurm.get("step") != slalom.get("step"):
        return [fact for fact in facts if fact == "step.says" or not fact.startswith(("step.", "task."))]
    return facts


def changed_since(reference: SavedAnswers) -> Rule:
    """Explains a fact in which 26.05 differs from the older Slurm.

    That holds only for a request on which 26.05 and Slalom agree, but for what the other rules explain.
    """

    def explains(difference: Difference) -> bool:
        later = reference.by_question.get(difference.question)
        if later is None or later.get(difference.fact) == difference.slurm.get(difference.fact):
            return False
        against_later = Report(RULES)
        against_later.add(difference.question, later, difference.slalom, compared_facts(later, difference.slalom))
        return not against_later.unexplained

    return Rule("Slurm 26.05 answers otherwise", Basis.CHANGED, explains)


def run(args: argparse.Namespace) -> int:
    requests = [Request.parse(text) for text in args.requests] or distinct_requests(args.seed, args.count)
    slurm = SavedAnswers(args.answers)
    collect(args.slurm, SLURM_SETTINGS + args.set, requests, slurm, args)
    if not args.bin:
        return 0
    slalom = SavedAnswers(args.slalom_answers)
    collect(args.bin, args.set, requests, slalom, args)
    report = Report([*RULES, *RULES_22, changed_since(SavedAnswers(args.reference))])
    for question in map(str, requests):
        in_slurm = slurm.by_question[question]
        in_slalom = slalom.by_question[question]
        report.add(question, in_slurm, in_slalom, compared_facts(in_slurm, in_slalom))
    report.print_unexplained(args.examples)
    report.print_summary("requests")
    return int(bool(report.unexplained))
