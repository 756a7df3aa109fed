"""A query that compare.py puts to both clusters, kept in parts so that it can be made smaller."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

Kind = Literal["user", "variable", "option", "operand", "sort", "column"]


@dataclass(frozen=True)
class Part:
    kind: Kind
    # What rules know it by: an option's long name, or a field's name, however it is spelt in `words`.
    name: str
    words: tuple[str, ...]

    @property
    def text(self) -> str:
        return " ".join(self.words)


@dataclass(frozen=True)
class Query:
    # The words that no smaller query leaves out: `squeue`, or `scontrol show job`.
    command: str
    parts: tuple[Part, ...]
    # The option or variable that takes the columns, and what stands between two of them.
    format_option: str = "-o"
    separator: str = ","

    def has(self, *names: str) -> bool:
        """Whether it has a part of one of these names. `default` stands for the columns that it has unasked."""
        if "default" in names and not self.names("column"):
            return True
        return any(part.name in names for part in self.parts)

    def without(self, is_dropped: Callable[[Part], bool]) -> Query:
        return replace(self, parts=tuple(part for part in self.parts if not is_dropped(part)))

    def names(self, kind: Kind) -> list[str]:
        return [part.name for part in self.parts if part.kind == kind]

    def _words_of(self, kind: Kind) -> list[str]:
        return [word for part in self.parts if part.kind == kind for word in part.words]

    def words(self) -> list[str]:
        program, *verbs = self.command.split()
        variables = self._words_of("variable")
        options = self._words_of("option")
        if keys := self._words_of("sort"):
            options.append("--sort=" + ",".join(keys))
        if columns := self.separator.join(self._words_of("column")):
            if self.format_option.startswith("-"):
                options += [self.format_option, columns]
            else:
                variables.append(f"{self.format_option}={columns}")
        words = [program, *options, *verbs, *self._words_of("operand")]
        if variables:
            words = ["env", *variables, *words]
        for user in self._words_of("user"):
            words = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", *words]
        return words

    def __str__(self) -> str:
        users = "".join(f"as {user} " for user in self._words_of("user"))
        return users + shlex.join(self.without(lambda part: part.kind == "user").words())
