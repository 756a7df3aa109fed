"""What the kinds of compare.py share: saved answers, rules for known differences, and the report.

A question is a line of text that a person can type. An answer is a set of named facts, so that a
rule can explain one fact and leave the others to be compared.
"""

from __future__ import annotations

import enum
import json
import lzma
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

Facts = dict[str, str]

ABSENT = "(absent)"


class SavedAnswers:
    """Answers by question. With a file, each is also a line of JSON there, so a run can be resumed.

    A file whose name ends in `.xz` is compressed, and is only read.
    """

    def __init__(self, file: Path | None) -> None:
        self._file = None if file and file.suffix == ".xz" else file
        self._lock = threading.Lock()
        self.by_question: dict[str, Facts] = {}
        if file and file.exists():
            content = file.read_bytes() if self._file else lzma.decompress(file.read_bytes())
            for line in content.decode().splitlines(keepends=True):
                # A run that was killed may have left half a line.
                if line.endswith("}]\n"):
                    question, facts = json.loads(line)
                    self.by_question[question] = facts

    def add(self, question: str, facts: Facts) -> None:
        with self._lock:
            self.by_question[question] = facts
            if self._file:
                with self._file.open("a") as lines:
                    lines.write(json.dumps([question, facts], separators=(",", ":")) + "\n")


@dataclass(frozen=True)
class Difference:
    """One fact on which the two answers to a question differ."""

    question: str
    fact: str
    slurm: Facts
    slalom: Facts

    @property
    def in_slurm(self) -> str:
        return self.slurm.get(self.fact, ABSENT)

    @property
    def in_slalom(self) -> str:
        return self.slalom.get(self.fact, ABSENT)


class Basis(enum.Enum):
    """Why a difference is no fault of Slalom's."""

    DELIBERATE = "deliberate"
    CHANGED = "changed since 22.05"
    FAULT = "Slurm's fault"
    MEASURED = "differs from run to run"


@dataclass(frozen=True)
class Rule:
    """A known difference. A deliberate one is named after its row in the compatibility page."""

    name: str
    basis: Basis
    explains: Callable[[Difference], bool]


class Report:
    """Sorts questions into those that agree, those that rules explain, and the rest."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._agreeing = 0
        self._explained = 0
        self._uses: Counter[tuple[str, Basis]] = Counter()
        self.unexplained: list[list[Difference]] = []

    def add(self, question: str, slurm: Facts, slalom: Facts, compared: Iterable[str] | None = None) -> None:
        """`compared` names the facts to compare, if not all."""
        used = set()
        left = []
        for fact in slurm | slalom if compared is None else compared:
            if slurm.get(fact) == slalom.get(fact):
                continue
            difference = Difference(question, fact, slurm, slalom)
            rule = next((rule for rule in self._rules if rule.explains(difference)), None)
            if rule:
                used.add((rule.name, rule.basis))
            else:
                left.append(difference)
        if left:
            self.unexplained.append(left)
        elif used:
            self._explained += 1
            self._uses.update(used)
        else:
            self._agreeing += 1

    def print_unexplained(self, examples: int) -> None:
        """Groups them by the first fact that differs, and shows the shortest questions of each group."""
        groups = defaultdict(list)
        for differences in self.unexplained:
            groups[differences[0].fact].append(differences)
        for fact, members in sorted(groups.items(), key=lambda group: -len(group[1])):
            print(f"== {len(members)} differ first in {fact}")
            members.sort(key=lambda differences: len(differences[0].question.split()))
            for differences in members[:examples]:
                print(differences[0].question)
                for difference in differences:
                    print(f"    {difference.fact}: Slurm {difference.in_slurm!r}, Slalom {difference.in_slalom!r}")

    def print_summary(self, kind: str) -> None:
        for (name, basis), count in self._uses.most_common():
            print(f"{count:6}  {name} ({basis.value})")
        print(f"{kind}: {self._agreeing} agree, {self._explained} explained, {len(self.unexplained)} unexplained")
