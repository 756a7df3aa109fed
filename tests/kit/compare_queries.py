"""Bring both clusters to the same still state, and compare their listings.

query_state.sh makes the state, query_generator.py the queries, and query_rules.py has the known
differences. Output, errors and exit status are compared. Times may differ by as much as making the
state took, and Slalom's hint lines are dropped.

An unexplained query is printed with as few of its options and columns as still show a difference.
It needs root.
"""

from __future__ import annotations

import argparse
import difflib
import os
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from cluster import Cluster
from comparison import Basis
from conform import add_users
from query import Query
from query_answers import Answer, agree, lines_agree, without_times
from query_generator import queries
from query_jobs import FIRST_JOB
from query_rule import Rule
from query_rules import RULES

KIT = Path(__file__).resolve().parent
STATE_SECONDS = 600
SHOWN_LINES = 8
AGREES = "agrees"

# The lines of Slurm's answer, and of Slalom's.
Answers = tuple[list[str], list[str]]

SETTINGS = [
    f"FirstJobId={FIRST_JOB}",
    "MinJobAge=36000",
    "ReturnToService=0",
    "AccountingStorageEnforce=associations,qos",
    "AccountingStoreFlags=job_comment,job_script",
    "SchedulerParameters=bf_interval=2,sched_interval=2",
    # Only factors that time does not change.
    "PriorityType=priority/multifactor",
    "PriorityWeightQOS=1000",
    "PriorityWeightPartition=100",
    *(f"PriorityWeight{factor}=0" for factor in ("Age", "Assoc", "Fairshare", "JobSize")),
]


@dataclass
class Side:
    """One of the two clusters, and the folder that its jobs were submitted in."""

    cluster: Cluster
    folder: str

    def make_state(self) -> None:
        os.chmod(self.folder, 0o777)
        script = f'source "{KIT}/case_lib.sh"; source "{KIT}/query_state.sh"'
        made = self.cluster.run(
            "env", f"PWD={self.folder}", "bash", "-c", script, cwd=self.folder, timeout=STATE_SECONDS
        )
        if "[never:" in made.stdout:
            sys.exit(f"the cluster of {self.cluster.path} did not reach the state:\n{made.stdout}{made.stderr}")

    def ask(self, query: Query) -> Answer:
        result = self.cluster.run(*query.words(), errors="replace")
        errors = re.sub(r"(?m)^\w+: hint: .*\n", "", result.stderr)
        return Answer(result.returncode, self._mask(result.stdout), self._mask(errors))

    def _mask(self, text: str) -> str:
        return text.replace(self.folder, "WORK").replace(str(self.cluster.root), "ROOT")


@dataclass
class Comparison:
    slurm: Side
    slalom: Side
    slack_seconds: float
    rules: list[Rule]

    def explain(self, query: Query) -> str | None:
        """AGREES, or the name of the rule after which the answers agree. Rules add up, in their order."""
        answers = self._ask(query)
        if agree(query, *answers, self.slack_seconds):
            return AGREES
        rules = [rule for rule in self.rules if rule.concerns(query)]
        for count, rule in enumerate(rules, 1):
            if (amended := rule.amend(query)) != query:
                query = amended
                answers = self._ask(query)
            if agree(query, *rewritten(rules[:count], query, answers), self.slack_seconds):
                return rule.name
        return None

    def _ask(self, query: Query) -> Answers:
        return self.slurm.ask(query).lines(), self.slalom.ask(query).lines()

    def _answers_under_rules(self, query: Query) -> Answers:
        rules = [rule for rule in self.rules if rule.concerns(query)]
        for rule in rules:
            query = rule.amend(query)
        return rewritten(rules, query, self._ask(query))

    def reduce(self, query: Query) -> Query:
        """An unexplained query without the parts that its difference does not need."""
        for part in query.parts:
            smaller = query.without(part.__eq__)
            if not agree(smaller, *self._answers_under_rules(smaller), self.slack_seconds):
                query = smaller
        return query

    def difference(self, query: Query) -> list[str]:
        """The lines that no rule explains: Slurm's after `-`, and Slalom's after `+`."""
        slurm, slalom = self._answers_under_rules(query)
        # Lines are paired without their times, so that the clock cannot put the two answers out of step.
        timeless = [[without_times(query, line) for line in lines] for lines in (slurm, slalom)]
        matcher = difflib.SequenceMatcher(None, timeless[0], timeless[1], autojunk=False)
        changes = []
        for kind, start, end, other_start, other_end in matcher.get_opcodes():
            ones, others = slurm[start:end], slalom[other_start:other_end]
            if kind != "equal":
                changes += [f"-{line}" for line in ones] + [f"+{line}" for line in others]
                continue
            for one, other in zip(ones, others, strict=True):
                if not lines_agree(query, one, other, self.slack_seconds):
                    changes += [f"-{one}", f"+{other}"]
        return changes


def rewritten(rules: list[Rule], query: Query, answers: Answers) -> Answers:
    slurm, slalom = answers
    for rule in rules:
        slurm, slalom = rule.rewrite(query, slurm), rule.rewrite(query, slalom)
    return slurm, slalom


def compare(comparison: Comparison, args: argparse.Namespace) -> int:
    counts: Counter[str | None] = Counter()
    shown = set()
    for number, query in enumerate(islice(queries(args.seed), args.count)):
        if not query.command.startswith(args.only):
            continue
        verdict = comparison.explain(query)
        counts[verdict] += 1
        if verdict is not None or (reduced := comparison.reduce(query)) in shown:
            continue
        shown.add(reduced)
        print(f"query {number}: {reduced}")
        for line in comparison.difference(reduced)[:SHOWN_LINES]:
            print(f"    {line}", flush=True)

    agreeing, unexplained = counts.pop(AGREES, 0), counts.pop(None, 0)
    for rule in comparison.rules:
        if counts[rule.name]:
            print(f"{counts[rule.name]:5}  {rule.name} ({rule.basis.value})")
    print(f"queries: {agreeing} agree, {counts.total()} explained, {unexplained} unexplained")
    return int(unexplained > 0)


def rules_for(slurm: Cluster) -> list[Rule]:
    is_old = " 22." in slurm.run("sinfo", "--version").stdout
    return [rule for rule in RULES if is_old or rule.basis is not Basis.CHANGED]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", default="", metavar="COMMAND", help="ask only the queries of this command")


def run(args: argparse.Namespace) -> int:
    if os.geteuid() != 0 or args.bin is None or args.answers is not None:
        sys.exit("queries need root and --bin, and their answers cannot be saved, since they depend on the clock")
    add_users()
    os.environ.update(TZ="UTC", LC_ALL="C")
    with (
        tempfile.TemporaryDirectory(prefix="case-") as slurm_folder,
        tempfile.TemporaryDirectory(prefix="case-") as slalom_folder,
        Cluster(args.slurm, "varied", SETTINGS) as slurm,
        Cluster(args.bin, "varied", SETTINGS) as slalom,
    ):
        sides = Side(slurm, slurm_folder), Side(slalom, slalom_folder)
        began = time.monotonic()
        with ThreadPoolExecutor() as pool:
            list(pool.map(Side.make_state, sides))
        return compare(Comparison(*sides, time.monotonic() - began, rules_for(slurm)), args)
