#!/usr/bin/env python3
"""Put generated questions to Slurm and to Slalom, and print where the answers differ.

    compare.py KIND --bin DIR [--slurm DIR] [--seed N] [--count N] [--answers FILE] ...

A seed always gives the same questions, and a larger count only adds to them. A difference that a
rule explains is counted under that rule's name. The others are printed, and make the status 1.
`compare.py KIND --help` has the rest.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
from pathlib import Path

import compare_queries
import compare_requests

# Each module has a docstring, `add_arguments(parser)`, and `run(args)`, which returns the exit status.
KINDS = {
    "requests": compare_requests,
    "queries": compare_queries,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    kinds = parser.add_subparsers(dest="kind", required=True)
    for name, module in KINDS.items():
        kind = kinds.add_parser(name, description=module.__doc__, formatter_class=argparse.RawTextHelpFormatter)
        kind.add_argument("--bin", metavar="DIR", help="Slalom's commands; without it, only Slurm is asked")
        kind.add_argument("--slurm", default="/usr", metavar="DIR", help="Slurm's commands (default: /usr)")
        kind.add_argument("--seed", default=1, type=int, metavar="N")
        kind.add_argument("--count", default=200, type=int, metavar="N")
        kind.add_argument("--answers", type=Path, metavar="FILE", help="save Slurm's answers here, and reuse them")
        module.add_arguments(kind)
    args = parser.parse_args()
    os.umask(0o022)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    status: int = KINDS[args.kind].run(args)
    return status


if __name__ == "__main__":
    sys.exit(main())
