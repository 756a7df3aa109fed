#!/usr/bin/env python3
"""Start a throw-away cluster on loopback, from Slurm's programs or from Slalom's.

    cluster.py [--bin DIR] [--profile NAME] [--set KEY=VALUE]... [--keep] -- COMMAND...

COMMAND runs with SLURM_CONF and PATH pointing at the cluster, which is stopped
afterwards. Both products get the same slurm.conf and the same command lines:
`slurmctld -D -f CONF` and `slurmd -D -f CONF -N NODE`. Slurm alone also needs
munged, MariaDB and slurmdbd, which are started for it, and root. Slalom's daemons
run as the calling user.

DIR holds the command names (sbatch, slurmctld, ...); an installation prefix with
bin/ and sbin/ works too. The default, /usr, is Debian's Slurm: see README.md.
"""

from __future__ import annotations

import argparse
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

OWN_VARIABLES = ("SLURM", "SBATCH", "SALLOC", "SRUN", "SLALOM")

COMMON = """\
ClusterName=kit
SlurmctldHost={controller}
SlurmctldPort={ctld_port}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={root}/munge/socket
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool/%n
TmpFS={root}/tmp/%n
SlurmctldPidFile={root}/run/slurmctld.pid
SlurmdPidFile={root}/run/slurmd-%n.pid
SlurmctldLogFile={root}/log/slurmctld.log
SlurmdLogFile={root}/log/slurmd-%n.log
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerType=sched/backfill
DefMemPerCPU=100
KillWait=5
ReturnToService=2
MaxArraySize=200001
MaxJobCount=500000
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePort={dbd_port}
AccountingStoragePass={root}/munge/socket
JobAcctGatherType=jobacct_gather/linux
"""

PROFILES = {
    # Four made-up nodes: 8 CPUs and 16000 MB each, two GPUs on n3 and on n4.
    "standard": """\
SlurmdParameters=config_overrides
GresTypes=gpu
AccountingStorageTRES=gres/gpu
Licenses=solver:2
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=16000
NodeName=n1 {n1} Feature=intel,ib
NodeName=n2 {n2} Feature=intel
NodeName=n3 {n3} Feature=amd,ib Gres=gpu:a100:2
NodeName=n4 {n4} Feature=amd Gres=gpu:v100:2
PartitionName=debug Nodes=n[1-4] Default=YES MaxTime=60 State=UP
PartitionName=long Nodes=n[1-2] MaxTime=7-00:00:00 DefaultTime=1-00:00:00 State=UP
PartitionName=gpu Nodes=n[3-4] MaxTime=INFINITE State=UP
""",
    # The same four nodes, but with two threads to a core.
    "threads": """\
SlurmdParameters=config_overrides
GresTypes=gpu
AccountingStorageTRES=gres/gpu
Licenses=solver:2
NodeName=DEFAULT Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=16000
NodeName=n1 {n1} Feature=intel,ib
NodeName=n2 {n2} Feature=intel
NodeName=n3 {n3} Feature=amd,ib Gres=gpu:a100:2
NodeName=n4 {n4} Feature=amd Gres=gpu:v100:2
PartitionName=debug Nodes=n[1-4] Default=YES MaxTime=60 State=UP
PartitionName=long Nodes=n[1-2] MaxTime=7-00:00:00 DefaultTime=1-00:00:00 State=UP
PartitionName=gpu Nodes=n[3-4] MaxTime=INFINITE State=UP
""",
    # Seven nodes of three sizes, and partitions of several kinds, for the comparison of queries.
    "varied": """\
SlurmdParameters=config_overrides
GresTypes=gpu
AccountingStorageTRES=gres/gpu,license/solver
Licenses=solver:2,mesh:10
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=16000
NodeName=n1 {n1} Feature=intel,ib
NodeName=n2 {n2} Feature=intel Weight=5
NodeName=n3 {n3} Feature=amd,ib Gres=gpu:a100:2 RealMemory=32768
NodeName=n4 {n4} Feature=amd Gres=gpu:v100:2
NodeName=DEFAULT Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=8000 TmpDisk=2048
NodeName=n5 {n5}
NodeName=n6 {n6}
NodeName=n7 {n7}
PartitionName=debug Nodes=n[1-7] Default=YES MaxTime=600 State=UP
PartitionName=long Nodes=n[1-2] MaxTime=7-00:00:00 DefaultTime=1-00:00:00 MaxNodes=2 PriorityJobFactor=2
PartitionName=gpu Nodes=n[3-4] MaxTime=INFINITE PriorityJobFactor=4
PartitionName=secret Nodes=n[1,5] Hidden=YES
PartitionName=bobs Nodes=n[1,6] AllowGroups=kit_bob MaxCPUsPerNode=8
PartitionName=closed Nodes=n[5-7] State=DOWN MaxTime=30 OverSubscribe=FORCE:2
""",
    # One node with this machine's real processors, for binding.
    "real": """\
TaskPlugin=task/affinity
NodeName=n1 {n1} {hardware}
PartitionName=debug Nodes=n1 Default=YES MaxTime=INFINITE State=UP
""",
    # Two made-up nodes of 128 CPUs, for the benchmark.
    "bench": """\
SlurmdParameters=config_overrides
NodeName=DEFAULT Sockets=1 CoresPerSocket=128 ThreadsPerCore=1 RealMemory=16000
NodeName=n1 {n1}
NodeName=n2 {n2}
PartitionName=debug Nodes=n[1-2] Default=YES MaxTime=INFINITE State=UP
""",
}

GRES = """\
NodeName=n3 Name=gpu Type=a100 File={root}/dev/gpu[0-1]
NodeName=n4 Name=gpu Type=v100 File={root}/dev/gpu[0-1]
"""

SLURMDBD = """\
AuthType=auth/munge
AuthInfo=socket={root}/munge/socket
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={dbd_port}
CommunicationParameters=NoInAddrAny
SlurmUser=root
LogFile={root}/log/slurmdbd.log
PidFile={root}/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={sql_port}
StorageUser=root
"""


def free_ports(count: int) -> list[int]:
    """Unused ports below the ephemeral range, so that no client socket takes one."""
    ports: list[int] = []
    while len(ports) < count:
        port = 10000 + int.from_bytes(os.urandom(2), "big") % 20000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in ports:
            ports.append(port)
    return ports


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def merge(conf: str, settings: Sequence[str]) -> str:
    """A setting replaces the line with its key; node and partition lines are added."""
    lines = conf.splitlines()
    for setting in settings:
        key = setting.split("=")[0].lower() + "="
        if key not in ("nodename=", "partitionname=", "nodeset="):
            lines = [line for line in lines if not line.lower().startswith(key)]
        lines.append(setting)
    return "\n".join(lines) + "\n"


class Cluster:
    """A running cluster. `env` is the environment that its commands need."""

    def __init__(
        self,
        bin_dir: str = "/usr",
        profile: str = "standard",
        settings: Sequence[str] = (),
        keep: bool = False,
    ) -> None:
        base = Path(bin_dir).resolve()
        self.path = f"{base}/bin:{base}/sbin" if (base / "sbin").is_dir() else str(base)
        if not shutil.which("sbatch", path=self.path):
            sys.exit(f"no sbatch in {self.path}")
        self.profile, self.settings, self.keep = profile, list(settings), keep
        self.nodes = re.findall(r"\{(n\d+)\}", PROFILES[profile])
        self.root = Path(tempfile.mkdtemp(prefix="kit-"))
        self.conf = self.root / "etc/slurm.conf"
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(OWN_VARIABLES)}
        self.env.update(SLURM_CONF=str(self.conf), PATH=f"{self.path}:{os.environ['PATH']}")
        self.env.update(KIT_ROOT=str(self.root))
        self.is_slurm = not shutil.which("slalom", path=self.path)

    def __enter__(self) -> Cluster:
        try:
            self._start()
        except BaseException:
            self.__exit__(*sys.exc_info())
            raise
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        if "slurmctld" in self.daemons and self.daemons["slurmctld"].poll() is None:
            self.clear(patience=15)
        for name in reversed(list(self.daemons)):
            self.stop(name)
        if self.keep or failure:
            print(f"cluster files kept in {self.root}", file=sys.stderr)
        else:
            shutil.rmtree(self.root, ignore_errors=True)

    def run(self, *command: str, timeout: float = 60, **options: Any) -> subprocess.CompletedProcess[str]:
        options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
        words = self.beside("slurmctld", command, options.get("cwd") or ".")
        return subprocess.run(words, env=self.env, capture_output=True, text=True, timeout=timeout, **options)

    def beside(self, daemon: str, command: Sequence[str], folder: str | Path) -> list[str]:
        """The words that run a command on that daemon's host, for a process that starts in `folder`."""
        return list(command)

    def _place(self, daemon: str) -> tuple[str, str]:
        """The name and the address of that daemon's host."""
        return socket.gethostname().split(".")[0], "127.0.0.1"

    def _prepare_hosts(self) -> None:
        """Called once the cluster's folders exist, before anything runs."""

    def clear(self, patience: float = 30) -> bool:
        """Cancel every job and wait until none is left."""
        deadline = time.monotonic() + patience
        try:
            while time.monotonic() < deadline:
                queue = self.run("squeue", "-a", "-h", "-o", "%u", timeout=patience)
                if not queue.stdout.strip():
                    return queue.returncode == 0
                for user in set(queue.stdout.split()):
                    self.run("scancel", "-u", user, timeout=patience)
                time.sleep(0.2)
        except subprocess.TimeoutExpired:
            pass
        return False

    def start_controller(self) -> None:
        self._spawn("slurmctld", "slurmctld", "-D", "-f", str(self.conf))
        self._await("slurmctld", lambda: self.run("sinfo", "-h").returncode == 0)

    def start_node(self, node: str) -> None:
        self._spawn(node, "slurmd", "-D", "-f", str(self.conf), "-N", node)

    def stop(self, name: str, how: signal.Signals = signal.SIGTERM) -> None:
        daemon = self.daemons[name]
        daemon.send_signal(how)
        try:
            daemon.wait(10)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def _start(self) -> None:
        self.root.chmod(0o755)
        for folder in ("etc", "state", "spool", "run", "log", "munge", "dev"):
            (self.root / folder).mkdir()
        for node in self.nodes:
            (self.root / "tmp" / node).mkdir(parents=True)
            (self.root / "tmp" / node).chmod(0o1777)
        for index in range(2):
            (self.root / f"dev/gpu{index}").symlink_to(("/dev/null", "/dev/zero")[index])
        self._prepare_hosts()
        ctld_port, dbd_port, sql_port, *node_ports = free_ports(3 + len(self.nodes))
        host, address = self._place("slurmctld")
        values: dict[str, object] = dict(root=self.root, ctld_port=ctld_port, dbd_port=dbd_port)
        values.update(controller=f"{host}({address})")
        values.update(sql_port=sql_port, user=pwd.getpwuid(os.geteuid()).pw_name)
        for node, port in zip(self.nodes, node_ports, strict=True):
            host, address = self._place(node)
            values[node] = f"NodeHostname={host} NodeAddr={address} Port={port}"
        if self.profile == "real":
            values["hardware"] = " ".join(self.run("slurmd", "-C").stdout.splitlines()[0].split()[1:])
        settings = [setting.replace("{root}", str(self.root)) for setting in self.settings]
        self.conf.write_text(merge((COMMON + PROFILES[self.profile]).format(**values), settings))
        if "GresTypes" in PROFILES[self.profile]:
            (self.root / "etc/gres.conf").write_text(GRES.format(**values))
        if self.is_slurm:
            self._start_slurm_services(values)
        self.start_controller()
        for node in self.nodes:
            self.start_node(node)
        self._await("nodes", lambda: set(self.run("sinfo", "-h", "-o", "%T").stdout.split()) == {"idle"})

    def _start_slurm_services(self, values: dict[str, Any]) -> None:
        munge, sql = self.root / "munge", self.root / "sql"
        (self.root / "etc/cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (munge / "key").write_bytes(os.urandom(128))
        (munge / "key").chmod(0o400)
        self._spawn(
            "munged",
            "munged",
            "--foreground",
            "--force",
            "--num-threads=4",
            f"--socket={munge}/socket",
            f"--key-file={munge}/key",
            f"--pid-file={munge}/pid",
            f"--seed-file={munge}/seed",
        )
        self._await("munged", (munge / "socket").exists)
        if "accounting_storage/slurmdbd" not in self.conf.read_text():
            return
        server = ["--no-defaults", f"--datadir={sql}", f"--tmpdir={self.root}/run", "--user=root"]
        server.append("--innodb-log-file-size=16M")
        # slurmdbd dies of this default of newer servers. Older ones pass over a "loose" option.
        server.append("--loose-innodb-snapshot-isolation=OFF")
        self.run("mariadb-install-db", *server, "--skip-test-db", timeout=180, check=True)
        self._spawn(
            "mariadbd",
            "mariadbd",
            *server,
            f"--socket={sql}/socket",
            "--bind-address=127.0.0.1",
            f"--port={values['sql_port']}",
            "--skip-grant-tables",
        )
        self._await("mariadbd", lambda: listening(values["sql_port"]))
        dbd_conf = self.root / "etc/slurmdbd.conf"
        dbd_conf.write_text(SLURMDBD.format(**values))
        dbd_conf.chmod(0o600)
        self._spawn("slurmdbd", "slurmdbd", "-D")
        self._await("slurmdbd", lambda: listening(values["dbd_port"]))

    def _spawn(self, name: str, *command: str) -> None:
        with open(self.root / f"log/{name}.out", "ab") as log:
            self.daemons[name] = subprocess.Popen(
                self.beside(name, command, self.root),
                env=self.env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await(self, what: str, ready: Callable[[], bool], patience: float = 120) -> None:
        deadline = time.monotonic() + patience
        while not ready():
            exited = self.daemons[what].poll() is not None if what in self.daemons else False
            if exited or time.monotonic() > deadline:
                sys.exit(f"{what} did not come up: see {self.root}/log")
            time.sleep(0.1)


def main(kind: type[Cluster] = Cluster, description: str | None = __doc__) -> int:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", default="/usr", metavar="DIR")
    parser.add_argument("--profile", default="standard", choices=PROFILES)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a slurm.conf line")
    parser.add_argument("--keep", action="store_true", help="keep logs and state afterwards")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with kind(args.bin, args.profile, args.set, args.keep) as cluster:
        return subprocess.run(cluster.beside("slurmctld", args.command, "."), env=cluster.env).returncode


if __name__ == "__main__":
    sys.exit(main())
