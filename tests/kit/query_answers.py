"""What a cluster answers to a query, and whether two answers are the same but for the clock."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime

from query import Query

DATE = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"
BANNER = r"[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \d{4}"
LONG_DURATION = r"(?:\d+-)?\d+:\d\d:\d\d"
# Only squeue leaves out the hours. Elsewhere that shape is an exit code.
SHORT_DURATION = r"(?:\d+-)?(?:\d+:)?\d+:\d\d"


@dataclass(frozen=True)
class Answer:
    status: int
    output: str
    errors: str

    def lines(self) -> list[str]:
        errors = [f"[stderr] {line}" for line in self.errors.splitlines()]
        return [*self.output.splitlines(), *errors, f"[exit {self.status}]"]


def seconds(time: str) -> float:
    if re.fullmatch(DATE, time):
        return datetime.fromisoformat(time).timestamp()
    if re.fullmatch(BANNER, time):
        return datetime.strptime(time, "%a %b %d %H:%M:%S %Y").timestamp()
    days, _, clock = time.rpartition("-")
    total = 0
    for number in clock.split(":"):
        total = total * 60 + int(number)
    return int(days or 0) * 86400 + total


def time_pattern(query: Query) -> re.Pattern[str]:
    duration = SHORT_DURATION if query.command.startswith("squeue") else LONG_DURATION
    return re.compile(f"{DATE}|{BANNER}|{duration}")


def without_times(query: Query, line: str) -> str:
    """Padding goes too, since it depends on the length of a time."""
    return time_pattern(query).sub("", line).replace(" ", "")


def lines_agree(query: Query, one: str, other: str, slack_seconds: float) -> bool:
    """Times may be `slack_seconds` apart, since the two clusters did not start each job at the same moment."""
    if one == other:
        return True
    time = time_pattern(query)
    ones, others = time.findall(one), time.findall(other)
    if len(ones) != len(others):
        return False
    if any(abs(seconds(mine) - seconds(theirs)) > slack_seconds for mine, theirs in zip(ones, others, strict=True)):
        return False
    if list(map(len, ones)) != list(map(len, others)):
        # 9:59 has more padding than 10:01.
        one, other = one.replace(" ", ""), other.replace(" ", "")
    return time.sub("", one) == time.sub("", other)


def agree(query: Query, one: list[str], other: list[str], slack_seconds: float) -> bool:
    if len(one) != len(other):
        return False
    return all(lines_agree(query, mine, theirs, slack_seconds) for mine, theirs in zip(one, other, strict=True))
