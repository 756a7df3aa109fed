"""What a rule of query_rules.py is, and the pieces that rules are made of.

A rule may *amend* a query, which is then asked again: it drops a column, say, or adds a sort key. It may also
*rewrite* the lines of both answers. Either way all the rest must still agree.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from comparison import Basis
from query import Part, Query

Amend = Callable[[Query], Query]
Rewrite = Callable[[Query, list[str]], list[str]]


@dataclass(frozen=True)
class Rule:
    name: str
    basis: Basis
    # A regular expression for the whole of `Query.command`.
    pattern: str
    amend: Amend = lambda query: query
    rewrite: Rewrite = lambda _, lines: lines
    # The query must also have a part with one of these names, if there are any.
    needs: str = ""

    def concerns(self, query: Query) -> bool:
        if self.needs and not query.has(*self.needs.split()):
            return False
        return re.fullmatch(self.pattern, query.command) is not None


def dropping(names: str, kind: str = "", text: str = "") -> Amend:
    """Drops the parts of these names, or of any name if there are none. They must be of `kind` and contain `text`."""

    def is_dropped(part: Part) -> bool:
        is_named = not names or part.name in names.split()
        return is_named and kind in ("", part.kind) and re.search(text, part.text) is not None

    def amend(query: Query) -> Query:
        smaller = query.without(is_dropped)
        lists_jobs = query.command.startswith(("squeue", "sacct"))
        if lists_jobs and query.names("column") and not smaller.names("column"):
            # The default columns would make it another query.
            return with_id_first(query).without(lambda part: part.name != "id" and is_dropped(part))
        return smaller

    return amend


def naming_job_for(step_pattern: str) -> Amend:
    """Where an operand is a step that matches, names the step's job instead."""

    def amended(part: Part) -> Part:
        if part.kind != "operand" or not re.fullmatch(step_pattern, part.text):
            return part
        return replace(part, words=(part.text.partition(".")[0],))

    return lambda query: replace(query, parts=tuple(map(amended, query.parts)))


def replacing(pattern: str, replacement: str = "") -> Rewrite:
    return lambda _, lines: [re.sub(pattern, replacement, line) for line in lines]


def without_lines(pattern: str) -> Rewrite:
    return lambda _, lines: [line for line in lines if not re.search(pattern, line)]


def in_any_order(_: Query, lines: list[str]) -> list[str]:
    return sorted(lines)


def with_id_first(query: Query) -> Query:
    """Makes each line begin with its job's or step's id, as it does where the query names no columns."""
    if query.has("id") or not query.names("column"):
        return query
    if query.command == "sacct":
        # Slurm gives one width to all the columns of a field.
        query = query.without(lambda part: part.kind == "column" and part.name == "JobID")
        column = "JobID"
    elif query.separator != ",":
        column = "%24i"
    else:
        column = "StepID:24" if "--steps" in query.command else "JobArrayID:24"
    return replace(query, parts=(Part("column", "id", (column,)), *query.parts))


def about_rows(name: str, basis: Basis, pattern: str, ids: str, needs: str = "") -> Rule:
    """Leaves out the lines of the jobs or steps whose ids begin with a match of `ids`."""
    return Rule(name, basis, pattern, with_id_first, without_lines(rf"^ *({ids})"), needs)


def about_keys(name: str, basis: Basis, ids: str, keys: str) -> Rule:
    """Leaves some keys out of those records of `scontrol show job` that have a match of `ids` in their head."""
    # SLURM_TIME_FORMAT may put the zone after a time.
    pair = re.compile(rf" *\b({keys})=\S*( UTC)?")

    def rewrite(_: Query, lines: list[str]) -> list[str]:
        rewritten = []
        is_concerned = False
        for line in lines:
            if line.startswith("JobId="):
                is_concerned = False
            # Another rule may have put each key on a line of its own.
            if line.startswith(("JobId=", "ArrayJobId=", "HetJobId=")) and re.search(f"JobId=({ids})", line):
                is_concerned = True
            rewritten.append(pair.sub("", line) if is_concerned else line)
        return [line for line in rewritten if line.strip()]

    return Rule(name, basis, "scontrol show job", rewrite=rewrite)
