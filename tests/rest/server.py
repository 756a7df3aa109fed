"""Starts slurmrestd on a free port of loopback."""

import contextlib
import re
import subprocess
from collections.abc import Iterator


def output(*command: str) -> str:
    return subprocess.run(["slalom", *command], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextlib.contextmanager
def serving() -> Iterator[tuple[str, str]]:
    """Gives its URL, and a token of the caller's."""
    with subprocess.Popen(["slalom", "slurmrestd", ":0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            url = re.findall(r"http://\S+", server.stderr.readline())[0]
            yield url, output("scontrol", "token").removeprefix("SLURM_JWT=")
        finally:
            server.terminate()
