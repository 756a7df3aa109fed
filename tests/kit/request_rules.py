"""The known differences between Slurm's and Slalom's answers to requests for resources."""

from __future__ import annotations

from comparison import Rule

RULES: list[Rule] = []
