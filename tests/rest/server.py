"""Starts slurmrestd, or a controller for one check, on a free port of loopback."""

import contextlib
import os
import re
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path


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


@contextlib.contextmanager
def own_controller(settings: str = "") -> Iterator[None]:
    """Points SLURM_CONF at a new controller, which has the cluster's settings and these, but no agent."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = Path(os.environ["SLURM_CONF"]).read_text()
    own = re.sub(r"(?m)^(StateSaveLocation|Slurmctld(Port|PidFile|LogFile))=.*", "", shared)
    conf = Path("slurm.conf").resolve()
    conf.write_text(f"{own}\nStateSaveLocation={Path('state').resolve()}\nSlurmctldPort={port}\n{settings}\n")
    os.environ["SLURM_CONF"] = str(conf)
    with subprocess.Popen(["slalom", "slurmctld", "-D"], stderr=subprocess.DEVNULL) as controller:
        try:
            yield
        finally:
            controller.terminate()
