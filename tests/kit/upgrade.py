#!/usr/bin/env python3
"""Fill a cluster with the last release, upgrade it with jobs running, and check that nothing changed but the program.

    upgrade.py --bin DIR [--old-bin DIR] [--store sqlite|postgresql] [--keep]

It follows the upgrade in docs/reliability.md, once on SQLite and once on PostgreSQL with a standby. It checks that:

- the listings (see listings.py) are the same to the old commands, to the new ones, and after one more restart;
- every job runs exactly once, in the order of its dependencies and within its array's throttle;
- a job that waited through the upgrade gets the environment and resources that its twin got from the release;
- the release's commands can still submit and change jobs;
- a running step loses no output, triggers and crontabs still run, and job ids go on;
- the release refuses the migrated store, and starts from the backup.

Without --old-bin, the release is built from this repository's history, once, into last-release/ in cargo's target
folder. It needs root, and adds the users kit_ann and kit_bob to the machine.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from cluster import Cluster, free_ports, merge
from conform import add_users
from hosts import eventually
from listings import Listings, differences, read_listings

RELEASE = "1911c91"
KIT = Path(__file__).resolve().parent
STORES = ("sqlite", "postgresql")

SETTINGS = [
    "AccountingStorageEnforce=associations,limits,qos",
    "AccountingStoreFlags=job_comment,job_script",
    "ScronParameters=enable",
    # A job that asks for more memory than this for each CPU is given more CPUs.
    "MaxMemPerCPU=1000",
    # Usage does not decay and age does not count, so that shares and priorities can be compared.
    "PriorityType=priority/multifactor",
    "PriorityDecayHalfLife=0",
    "PriorityWeightFairshare=1000",
    "PriorityWeightQOS=1000",
    # Ended jobs soon leave the controller's memory, so dependencies on them must be looked up in the history.
    "MinJobAge=1",
]

ACCOUNTING = """\
add qos short MaxWall=30 Priority=10 MaxJobsPerUser=20 MaxTRESPerUser=gres/gpu=3 Flags=DenyOnLimit
add qos free UsageFactor=0
add qos single MaxJobsPerUser=1
add account physics Fairshare=30 GrpTRES=cpu=64 Description=matter Organization=science
add account theory Parent=physics Fairshare=2 GrpTRESMins=cpu=100000
add account biology Fairshare=10 MaxSubmitJobs=500
modify account physics set QOS=normal,short,free,single
modify account biology set QOS=normal,short,free
add user kit_ann Account=theory,biology DefaultAccount=theory MaxJobs=30
add user kit_bob Account=biology DefaultQOS=short MaxWall=2-00:00:00
add coordinator Account=biology Names=kit_ann
modify user kit_bob set RawUsage=5000
"""

# Options with which the release runs a job. One twin of that job is held through the upgrade, and another is submitted
# afterwards by the release's sbatch.
TWINS = {
    "defaults": "",
    "memory-adds-cpus": "--mem-per-cpu=3000 -n2",
    "node-memory": "--mem=2500 -A biology -q short -t 20 --time-min=5",
    "host-lists": "-N2 -w n[1,3] -x n[2,4] --ntasks-per-node=2 -c2 -m cyclic:block",
    "partitions": "-p long,debug -N1-2 --use-min-nodes -C intel --prefer=ib --nice=7",
    "gres": "-p gpu -t 5 --gres=gpu:a100:2 --mem-per-gpu=500 --cpus-per-gpu=2",
    "gpus-per-task": "-w n3 -n2 --gpus-per-task=1 --gpu-bind=closest",
    "gpus-per-node": "-w n3 --gpus-per-node=1 --ntasks-per-gpu=2",
    "gpus": "-w n3 -G1 --gres-flags=enforce-binding",
    "whole-node": "-w n2 --exclusive --mem=4000 -L solver:2",
    "layout": "-n4 --ntasks-per-socket=2 --threads-per-core=1 --sockets-per-node=2 --mincpus=2 --mem-bind=none",
    "overcommit": "-n12 -N1 -O --contiguous --spread-job --switches=1@10",
    "only-kept": "--wckey=key --extra=more --comment='two words' --network=fast --acctg-freq=task=5 --cpu-freq=high",
    "signals": "--signal=B:USR1@30 --no-requeue --no-kill --mail-type=END,FAIL --mail-user=ann --deadline=now+30days",
    "streams": "--open-mode=append -e %x-%j.err -i /dev/null --propagate=STACK --export=ALL,GIVEN=by-option",
    "reserved": "--reservation=course",
}
# Variables that differ between any two jobs.
VARIABLES_OF_ONE_JOB = re.compile(r"SLURM_(JOB_?ID|JOB_(START|END)_TIME|TASK_PID)|SLALOM_STEP|PATH|SUBMITTED_AS")
TWIN_COLUMNS = "Account,QOS,Partition,Reservation,ReqTRES,AllocTRES,ReqMem,Timelimit,NodeList,WCKey,Comment,State"

# job.sh NAME [COMMAND...] saves its environment, and notes in the ledger when COMMAND starts and ends.
JOB_SCRIPT = """\
#!/bin/bash
name=$1${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
env -0 > "$name.env"
echo "start $name" >> ledger
"${@:2}"
status=$?
echo "end $name" >> ledger
exit $status
"""
# Each task prints its rank and the numbers from 1, until there is a file `enough`.
COUNTER = "n=0; until [ -e enough ]; do n=$((n + 1)); echo $SLURM_PROCID $n; sleep 0.2; done; echo $SLURM_PROCID end"


def build_release() -> Path:
    """The release's program, which is built unless an earlier run has left it."""
    repository = KIT.parent.parent
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=repository)
    cache = Path(json.loads(metadata)["target_directory"], "last-release", RELEASE)
    source, target = cache / "source", cache / "target"
    program = target / "debug/slalom"
    if not program.exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=repository)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        build = ["cargo", "build", "--locked", "--bin", "slalom", "--target-dir", str(target)]
        subprocess.run(build, cwd=source, env={**os.environ, "CARGO_BUILD_BUILD_DIR": str(target)}, check=True)
    return program


def install(program: Path, folder: Path) -> None:
    """Puts the program in the folder as a package manager does: by a rename, so that running processes keep theirs."""
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    shutil.copyfile(program, folder / "slalom.new")
    (folder / "slalom.new").chmod(0o755)
    (folder / "slalom.new").rename(folder / "slalom")
    if not (folder / "sbatch").exists():
        subprocess.run([folder / "slalom", "link", folder], check=True, capture_output=True)


class Site(Cluster):
    """The kit's standard cluster, with a folder for jobs to work in. On PostgreSQL it has a standby too."""

    def __init__(self, programs: Path, store: str, keep: bool) -> None:
        super().__init__(str(programs), settings=SETTINGS, keep=keep)
        self.store = store
        self.database_url = ""
        self.work = self.root / "work"
        self.gates: dict[str, IO[str]] = {}

    def _prepare_hosts(self) -> None:
        self.work.mkdir()
        self.work.chmod(0o777)
        self.write("ledger", "")
        self.write("job.sh", JOB_SCRIPT)
        if self.store == "postgresql":
            folder, port = self.root / "db", free_ports(1)[0]
            self._spawn("postgres", str(KIT / "postgres.sh"), str(folder), "-p", str(port))
            status = folder / "data/postmaster.pid"
            self._await("postgres", lambda: subprocess.run(["grep", "-qs", "ready", status]).returncode == 0)
            self.database_url = f"postgresql://slalom@/postgres?host={folder}&port={port}"
            self.conf.with_name("slalom.conf").write_text(f"StoreUrl={self.database_url}\n")
            host, address = self._place("slurmctld")
            self.settings.append(f"SlurmctldHost={host}({address}),two(127.0.0.2)")

    def __exit__(self, failure: type | None, *rest: object) -> None:
        if failure and "slurmctld" in self.daemons:
            print(self.run("squeue", "-o", "%.14i %.20j %.10T %.20S %r %E").stdout, file=sys.stderr)
        # Jobs outlive daemons, so they are let go even if no controller is left to cancel them.
        for gate in list(self.gates):
            self.open_gate(gate)
        if self.work.exists():
            self.write("enough", "")
        super().__exit__(failure, *rest)

    def start_standby(self) -> None:
        """The second controller has its own host name, address and folders, and shares only the database."""
        home = self.root / "two"
        for folder in ("state", "run", "log"):
            (home / folder).mkdir(parents=True, exist_ok=True)
        text = re.sub(rf"{self.root}/(state|run|log)\b", rf"{home}/\1", self.conf.read_text())
        (home / "slurm.conf").write_text(text)
        for name in ("slalom.conf", "gres.conf"):
            shutil.copy(self.conf.with_name(name), home)
        start = f"hostname two && exec slurmctld -D -f {home}/slurm.conf"
        self._spawn("standby", "unshare", "--uts", "sh", "-c", start)
        eventually("both controllers are up", lambda: self.run("scontrol", "ping").stdout.count(" is UP") == 2)

    def await_standby_leading(self) -> None:
        ping = f"SLURM_CONF={self.root}/two/slurm.conf scontrol ping"
        eventually("the standby leads", lambda: "two leads" in self.attempt(ping).stderr)

    def write(self, name: str, text: str) -> None:
        """Makes a file in the jobs' folder that every user may run and add to."""
        (self.work / name).write_text(text)
        (self.work / name).chmod(0o777)

    def attempt(self, line: str, user: str = "root") -> subprocess.CompletedProcess[str]:
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "env", f"USER={user}"]
        return self.run(*become, "bash", "-fc", line, cwd=self.work)

    def shell(self, line: str, user: str = "root") -> str:
        done = self.attempt(line, user)
        if done.returncode != 0:
            sys.exit(f"{line}: status {done.returncode}\n{done.stderr}")
        return done.stdout.strip()

    def close_gate(self, name: str) -> str:
        """Returns a command that blocks until `open_gate`."""
        self.write(f"{name}.gate", "")
        self.gates[name] = open(self.work / f"{name}.gate")  # noqa: SIM115 (the lock lasts as long as it is open)
        fcntl.flock(self.gates[name], fcntl.LOCK_EX)
        return f"flock --shared {name}.gate true"

    def open_gate(self, name: str) -> None:
        self.gates.pop(name).close()

    def ledger(self) -> list[str]:
        return (self.work / "ledger").read_text().splitlines()

    def await_ledger(self, *entries: str) -> None:
        eventually(f"the ledger has {', '.join(entries)}", lambda: set(entries) <= set(self.ledger()))

    def await_output(self, line: str, wanted: str) -> None:
        eventually(f"`{line}` prints {wanted!r}", lambda: self.attempt(line).stdout.strip() == wanted)

    def environment(self, name: str) -> dict[str, str]:
        entries = (self.work / f"{name}.env").read_text().split("\0")[:-1]
        return dict(entry.split("=", 1) for entry in entries)


@dataclass
class Workload:
    """The jobs that were submitted, and what must become of them."""

    site: Site
    ids: dict[str, int] = field(default_factory=dict)
    # How often each job or task must have run in the end.
    runs: Counter[str] = field(default_factory=Counter)
    # The first of each pair must end before the second starts.
    order: list[tuple[str, str]] = field(default_factory=list)
    # How many tasks of each array may run at once.
    throttles: dict[str, int] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def submit(
        self, name: str, options: str = "", command: str = "", *, user: str = "kit_ann", tasks: range | None = None
    ) -> int:
        """Submits job.sh, which is then expected to run once, or once for each of the tasks."""
        if tasks is not None:
            throttle = f"%{self.throttles[name]}" if name in self.throttles else ""
            options += f" --array={tasks.start}-{tasks.stop - 1}{throttle}"
        line = f"SUBMITTED_AS={name} sbatch --parsable -J {name} {options} job.sh {name} {command}"
        self.ids[name] = int(self.site.shell(line, user))
        self.runs.update([name] if tasks is None else [f"{name}_{task}" for task in tasks])
        return self.ids[name]

    def await_end(self, *names: str) -> None:
        ids = ",".join(str(self.ids[name]) for name in names)
        queue = f"squeue -h -j {ids} -o %i"
        eventually(f"{', '.join(names)} ended", lambda: self.site.attempt(queue).stdout == "")

    def check(self, what: str, problems: list[str]) -> None:
        print(f"{'FAILED' if problems else 'ok'}: {what}", *(f"    {line}" for line in problems), sep="\n", flush=True)
        if problems:
            self.failures.append(what)

    def expect(self, what: str, actual: object, wanted: object) -> None:
        self.check(what, [] if actual == wanted else [f"got {actual!r}, wanted {wanted!r}"])


def add_accounts_and_reservations(site: Site) -> None:
    for edit in ACCOUNTING.splitlines():
        site.shell(f"sacctmgr -i {edit}")
    reserve = "scontrol create reservation"
    site.shell(f"{reserve} Reservation=course Start=now Duration=1-0 Nodes=n3 CoreCnt=2 Accounts=theory")
    site.shell(f"{reserve} Reservation=repair Start=now+30days Duration=60 Nodes=ALL Users=root Flags=MAINT,WEEKLY")
    site.shell(
        f"{reserve} Reservation=solver Start=now+20days Duration=60 Licenses=solver:1 Users=kit_bob Flags=ANY_NODES"
    )
    site.shell("scontrol update NodeName=n4 State=DRAIN Reason='a loose cable'")


def add_history(jobs: Workload) -> None:
    """Runs jobs to every kind of end, and waits until only the history knows them."""
    site = jobs.site
    jobs.submit("completed", "--comment=done -c2", "sleep 2")
    jobs.submit("failed", command="sh -c 'exit 3'", user="kit_bob")
    jobs.submit("old-array", tasks=range(1, 5))
    jobs.submit("steps", "-N2 -n4 -A biology", "sh -c 'srun sleep 1; srun -n1 -N1 -J second false; srun -n2 true'")
    jobs.submit("heterogeneous", "-n1 : -n2 -p long", "srun true : true")
    blocked = site.close_gate("history")
    requeued = jobs.submit("requeued", command=blocked)
    killed = jobs.submit("killed", command=blocked)
    cancelled = jobs.submit("cancelled", "--hold", tasks=range(1, 4))
    jobs.runs.subtract(["cancelled_1", "cancelled_2", "cancelled_3"])
    site.await_ledger("start requeued", "start killed")
    site.shell(f"scancel {killed} {cancelled}; scontrol requeue {requeued}")
    jobs.runs["requeued"] += 1
    eventually("the requeued job runs again", lambda: site.ledger().count("start requeued") == 2)
    jobs.await_end("killed")
    site.open_gate("history")
    site.shell("srun -J interactive true", "kit_bob")
    # Each twin has the cluster to itself, so that both get the same nodes.
    site.await_output("squeue -h", "")
    for name, options in TWINS.items():
        jobs.submit(f"{name}-before", f"-J {name} {options}")
        jobs.await_end(f"{name}-before")
    site.await_output("squeue -h -t all", "")


def add_running_jobs(jobs: Workload) -> None:
    """Their QOS is free of charge, so that usage stands still while they run."""
    site = jobs.site
    jobs.submit("counter", "-q free -N2 -w n[1-2] -o counter.out", f"srun sh -c {shlex.quote(COUNTER)}")
    jobs.submit("parent", "-q free -w n1", site.close_gate("parent"))
    jobs.submit("no-controller", "-q free -w n1", site.close_gate("no-controller"))
    jobs.submit("no-agent", "-q free -w n2", f"sh -c '{site.close_gate('no-agent')}; exit 7'")
    suspended = jobs.submit("suspended", "-q free -w n2", site.close_gate("suspended"))
    # Of this array, tasks 1 and 2 have ended, 3 and 4 run, and the rest wait.
    jobs.throttles["begun"] = 2
    later_tasks_block = f"sh -c '[ $SLURM_ARRAY_TASK_ID -le 2 ] || {site.close_gate('begun')}'"
    jobs.submit("begun", "-q free -w n3", later_tasks_block, tasks=range(1, 9))
    jobs.submit("running-pair", "-q free -w n3 : -q free -w n2", f"srun {site.close_gate('pair')} : true")
    # The second step waits for the first one's CPU.
    first_step = f"srun --exact ./job.sh first-step {site.close_gate('first-step')}"
    second_step = "until grep -q first-step ledger; do sleep 0.1; done; srun --exact ./job.sh second-step"
    jobs.submit("steps-in-turn", "-q free -w n2 -o steps.out", f"sh -c '{first_step} & {second_step}; wait'")
    jobs.runs.update(["first-step", "second-step"])
    jobs.order.append(("first-step", "second-step"))
    eventually("the second step waits", lambda: site.attempt("grep -q retrying steps.out").returncode == 0)
    running = ("running-pair", "counter", "parent", "no-controller", "no-agent", "suspended", "begun_3", "begun_4")
    site.await_ledger(*(f"start {name}" for name in running))
    site.shell(f"scontrol suspend {suspended}")
    await_counting(site)


def add_waiting_jobs(jobs: Workload) -> None:
    site, ids = jobs.site, jobs.ids
    after_parent = f"-d afterok:{ids['parent']}"
    blocked = site.close_gate("arrays")
    jobs.throttles.update(throttled=2, widened=1)
    throttled = jobs.submit("throttled", after_parent, blocked, tasks=range(1, 9))
    widened = jobs.submit("widened", after_parent, blocked, user="kit_bob", tasks=range(1, 9))
    site.shell(f"scontrol update JobId={widened} ArrayTaskThrottle=3")
    jobs.throttles["widened"] = 3
    # These split the array's one record into several.
    site.shell(f"scancel {widened}_4; scontrol update JobId={widened}_6 TimeLimit=7")
    jobs.runs["widened_4"] = 0
    jobs.order += [("parent", "throttled_1"), ("parent", "widened_1")]

    jobs.submit("paired", f"-d aftercorr:{throttled}", tasks=range(1, 9))
    jobs.order += [(f"throttled_{task}", f"paired_{task}") for task in range(1, 9)]
    jobs.submit("paired-with-begun", f"-d aftercorr:{ids['begun']}", tasks=range(3, 9))
    jobs.order += [(f"begun_{task}", f"paired-with-begun_{task}") for task in range(3, 9)]
    jobs.submit("fan-in", f"-d afterok:{throttled}:{ids['begun']}:{ids['completed']}:{ids['old-array']}")
    jobs.order += [(f"{array}_{task}", "fan-in") for array in ("throttled", "begun") for task in range(1, 9)]
    jobs.submit("after-old-failure", f"{after_parent},afternotok:{ids['failed']}")
    jobs.submit("paired-with-old", f"{after_parent},aftercorr:{ids['old-array']}", tasks=range(1, 5))
    jobs.submit("either", f"-d 'afternotok:{ids['completed']}?afterany:{ids['parent']}'")
    jobs.submit("same-name-1", "-J parent -d singleton")
    jobs.submit("same-name-2", "-J parent -d singleton")
    jobs.submit("pair-of-jobs", f"{after_parent} -n1 : -n2 -p long", "srun true : true")
    for name in ("after-old-failure", "paired-with-old_1", "either", "same-name-1", "pair-of-jobs"):
        jobs.order.append(("parent", name))
    jobs.order.append(("same-name-1", "same-name-2"))
    jobs.submit("after-no-agent", f"-d afternotok:{ids['no-agent']} --begin=now+7days")
    jobs.submit("never", f"-d afterok:{ids['failed']}")
    jobs.runs["never"] = 0

    jobs.submit("drained", "-w n4")
    jobs.submit("no-room", "-w n1 --exclusive")
    updated = jobs.submit("updated", "--hold", user="kit_bob")
    site.shell(f"scontrol update JobId={updated} Partition=long MinMemoryNode=700 Comment=new AdminComment=seen Nice=5")
    for name, options in TWINS.items():
        jobs.submit(f"{name}-after", f"-J {name} --hold {options}")


def add_triggers_and_crontab(jobs: Workload) -> None:
    site = jobs.site
    site.write("note.sh", f'#!/bin/sh\necho "start $1" >> {site.work}/ledger\n')
    note = f"{site.work}/note.sh"
    site.shell(f"strigger --set --jobid={jobs.ids['parent']} --fini --program='{note} trigger'")
    site.shell(f"strigger --set --node=n3 --down --flags=PERM --offset=20 --program='{note} node-down'")
    half_a_year_on = (time.localtime().tm_mon + 5) % 12 + 1
    site.write(
        "table",
        f"# Once a year.\n#SCRON -J yearly -p long -t 5 -o /dev/null\n30 4 1 {half_a_year_on} * {note} yearly\n",
    )
    site.shell("scrontab table", "kit_ann")
    jobs.runs.update(["trigger", "yearly"])


def counted(site: Site) -> dict[str, list[str]]:
    """What each task of the running step has printed."""
    lines = (site.work / "counter.out").read_text().splitlines()
    return {rank: [line[2:] for line in lines if line.startswith(f"{rank} ")] for rank in "01"}


def await_counting(site: Site) -> None:
    before = counted(site)
    eventually("both tasks print more", lambda: all(len(counted(site)[rank]) > len(before[rank]) for rank in before))


def restart_controller(site: Site, meanwhile: Callable[[], None] = lambda: None) -> None:
    site.stop("slurmctld")
    meanwhile()
    site.start_controller()


@contextlib.contextmanager
def ended_jobs_in_the_queue(site: Site) -> Iterator[None]:
    """Raises MinJobAge for a while, so that the controller loads every job in the history as a live one."""
    usual = site.conf.read_text()
    site.conf.write_text(merge(usual, ["MinJobAge=86400"]))
    restart_controller(site)
    yield
    site.conf.write_text(usual)
    restart_controller(site)
    site.await_output("squeue -h -t completed,failed,cancelled", "")


def end_job_at_gate(site: Site, name: str) -> None:
    site.open_gate(name)
    site.await_ledger(f"end {name}")


def upgrade(jobs: Workload, new_program: Path, programs: Path, old_programs: Path) -> None:
    """The steps of docs/reliability.md and of the changelog, with the listings compared along the way."""
    site = jobs.site

    def listings(commands: Path) -> Listings:
        # A controller knows these only once it has heard from the agents, and has planned.
        site.await_output("sinfo -hN -p debug -o %T", "mixed\nmixed\nmixed\ndrained")
        site.await_output("squeue -h -n no-room -o '%r %Y'", "Resources n1")
        return read_listings(lambda line: site.shell(f"PATH={commands}:$PATH; {line}"))

    def compare(what: str, before: Listings, commands: Path) -> None:
        found = differences(before, listings(commands))
        jobs.check(f"{before.size} values in the listings are the same {what}", found.unexpected)
        for change in found.announced:
            print(f"    but for this, as announced: {change}")
        await_counting(site)

    with ended_jobs_in_the_queue(site):
        before_with_ended_jobs = listings(programs)
    if site.store == "postgresql":
        site.start_standby()
    before = listings(programs)

    site.shell(f"{new_program} check")
    site.shell("slalom backup before.db")
    install(new_program, programs)
    if site.store == "postgresql":
        site.stop("standby")
        site.start_standby()
        compare("with a new standby", before, old_programs)
        # The standby takes over, and so it is the one that migrates the store.
        restart_controller(site, meanwhile=site.await_standby_leading)
    else:
        restart_controller(site)
    compare("to the old commands, with a new controller and old agents", before, old_programs)
    # The agent of n2 is left for later.
    for node in ("n1", "n3", "n4"):
        site.stop(node)
        site.start_node(node)
    compare("to the new commands", before, programs)
    if site.store == "postgresql":
        site.stop("standby")
    with ended_jobs_in_the_queue(site):
        compare("after another restart, with ended jobs", before_with_ended_jobs, programs)
        site.shell(f"scontrol requeue {jobs.ids['requeued']}")
        jobs.runs["requeued"] += 1
        jobs.await_end("requeued")

    jobs.submit("on-both-versions", "-N2 -w n[1-2] -t 1", "srun true")
    jobs.expect("job ids go on", jobs.ids["on-both-versions"], before_with_ended_jobs.last_job_id + 1)
    jobs.await_end("on-both-versions")
    site.stop("n2")
    end_job_at_gate(site, "no-agent")
    site.start_node("n2")
    restart_controller(site, meanwhile=lambda: end_job_at_gate(site, "no-controller"))
    await_counting(site)


def let_everything_run(jobs: Workload) -> None:
    site, ids = jobs.site, jobs.ids
    site.write("enough", "")
    site.shell(f"scontrol resume {ids['suspended']}")
    for gate in ("suspended", "begun", "pair", "first-step", "parent"):
        site.open_gate(gate)
    # No task of these two arrays can end yet, so each must come to use all of its throttle.
    for array in ("throttled", "widened"):
        site.await_ledger(*(f"start {array}_{task + 1}" for task in range(jobs.throttles[array])))
    site.open_gate("arrays")
    jobs.submit("after-history", f"-d afterok:{ids['completed']},aftercorr:{ids['old-array']}", tasks=range(1, 5))
    site.shell(f"scontrol release {ids['updated']}; scontrol update JobId={ids['after-no-agent']} StartTime=now")
    site.shell("scontrol update NodeName=n4 State=RESUME")
    jobs.await_end("drained")
    site.shell("scontrol update NodeName=n4 State=DRAIN Reason='as it was for the twins'")
    site.shell("scontrol update JobId=$(squeue -h -n yearly -o %i) StartTime=now")
    site.await_ledger("start yearly", "start trigger")
    left = sorted([*TWINS, "never", "yearly"])
    site.await_output("squeue -h -o %j | LC_ALL=C sort", "\n".join(left))
    site.await_output("squeue -h -n never,yearly -o '%j %r' | sort", "never DependencyNeverSatisfied\nyearly BeginTime")
    for name in TWINS:
        site.shell(f"scontrol release {ids[f'{name}-after']}")
        jobs.await_end(f"{name}-after")


def use_old_commands(jobs: Workload, old_programs: Path) -> None:
    """As on a login host that is upgraded last."""
    site = jobs.site
    new_path, site.env["PATH"] = site.env["PATH"], f"{old_programs}:{site.env['PATH']}"
    for name, options in TWINS.items():
        jobs.submit(f"{name}-by-old-sbatch", f"-J {name} {options}")
        jobs.await_end(f"{name}-by-old-sbatch")
    jobs.expect("the old srun runs a step", site.shell("srun -N2 echo ran", "kit_ann"), "ran\nran")
    held = jobs.submit("updated-by-old-scontrol", "--hold")
    site.shell(f"scontrol update JobId={held} TimeLimit=9 Extra=more NumTasks=2; scontrol release {held}")
    jobs.await_end("updated-by-old-scontrol")
    changed = site.shell(f"sacct -nPX -j {held} -o Timelimit,Extra,AllocCPUS")
    jobs.expect("the old scontrol changes a job", changed, "00:09:00|more|2")
    site.env["PATH"] = new_path


def most_at_once(ledger: list[str], array: str) -> int:
    running = most = 0
    for entry in ledger:
        event, name = entry.split()
        if name.startswith(f"{array}_"):
            running += 1 if event == "start" else -1
            most = max(most, running)
    return most


def twin_differences(jobs: Workload, suffix: str) -> Iterator[str]:
    """Compares each job that the release ran with its twin. A variable that only the twin has is no difference."""
    for name in TWINS:
        first, twin = f"{name}-before", f"{name}-{suffix}"
        environment = jobs.site.environment(twin)
        for variable, value in jobs.site.environment(first).items():
            if environment.get(variable) != value and not VARIABLES_OF_ONE_JOB.fullmatch(variable):
                yield f"{name}: {variable} was {value!r}, and is {environment.get(variable)!r}"
        had, has = (jobs.site.shell(f"sacct -nPX -j {jobs.ids[job]} -o {TWIN_COLUMNS}") for job in (first, twin))
        if had != has:
            yield f"{name}: sacct had {had}, and has {has}"


def audit(jobs: Workload) -> None:
    site, ledger = jobs.site, jobs.site.ledger()
    starts = Counter(entry.removeprefix("start ") for entry in ledger if entry.startswith("start "))
    miscounted = [name for name in sorted({*starts, *jobs.runs}) if starts[name] != jobs.runs[name]]
    jobs.check(
        f"each of {len(jobs.runs)} jobs, tasks and triggers ran as often as it should",
        [f"{name} ran {starts[name]} times, not {jobs.runs[name]}" for name in miscounted],
    )
    jobs.check(
        f"{len(jobs.order)} dependencies were kept",
        [
            f"{child} did not wait for {parent}"
            for parent, child in jobs.order
            if starts[child] and f"end {parent}" not in ledger[: ledger.index(f"start {child}")]
        ],
    )
    most = {array: most_at_once(ledger, array) for array in jobs.throttles}
    jobs.expect("each array used its throttle, and no more", most, jobs.throttles)

    ran = [name for name in starts if name.split("_")[0] in jobs.ids]
    jobs.check(
        "each job got the environment that it was submitted with",
        [name for name in ran if site.environment(name).get("SUBMITTED_AS") != name.split("_")[0]],
    )
    for suffix, which in (("after", "that waited"), ("by-old-sbatch", "from the old sbatch")):
        jobs.check(f"{len(TWINS)} jobs {which} got what their twins got", list(twin_differences(jobs, suffix)))

    history = site.shell("sacct -anPX -S now-1day -o JobName,State,ExitCode").splitlines()
    unsuccessful = sorted(line for line in history if not re.search(r"\|(COMPLETED|PENDING|CANCELLED)", line))
    jobs.expect("the history has each job's true end", unsuccessful, ["failed|FAILED|3:0", "no-agent|FAILED|7:0"])
    jobs.expect(
        "the task that was changed alone kept its change",
        site.shell(f"sacct -nPX -j {jobs.ids['widened']}_6 -o Timelimit"),
        "00:07:00",
    )
    for rank, lines in counted(site).items():
        jobs.expect(f"task {rank} of the running step lost no output", lines, [*map(str, range(1, len(lines))), "end"])


def check_way_back(jobs: Workload, old_programs: Path) -> None:
    """The release refuses the migrated store, and starts from the backup."""
    site = jobs.site
    site.clear()
    for name in ("standby", *site.nodes, "slurmctld"):
        if name in site.daemons:
            site.stop(name)
    refusal = site.attempt(f"{old_programs}/slurmctld -D")
    jobs.expect(
        "the release refuses the new store", (refusal.returncode, "knows only up to" in refusal.stderr), (1, True)
    )
    install(old_programs / "slalom", Path(site.path))
    if site.store == "postgresql":
        site.shell(f"psql -X '{site.database_url}' -c 'DROP OWNED BY slalom'")
    site.shell("slalom restore before.db")
    site.start_controller()
    state = site.shell(f"squeue -h -j {jobs.ids['suspended']} -o %T")
    jobs.expect("the backup leads back", state, "SUSPENDED")
    # With no agents, the backup's jobs could never be cleared away.
    site.stop("slurmctld")


def run(old_program: Path, new_program: Path, store: str, keep: bool) -> list[str]:
    """Returns the checks that failed."""
    print(f"== {store}", flush=True)
    with tempfile.TemporaryDirectory(prefix="kit-programs-") as folder:
        Path(folder).chmod(0o755)
        programs, old_programs = Path(folder, "installed"), Path(folder, "release")
        install(old_program, programs)
        install(old_program, old_programs)
        site = Site(programs, store, keep)
        with site:
            jobs = Workload(site)
            add_accounts_and_reservations(site)
            add_history(jobs)
            add_running_jobs(jobs)
            add_waiting_jobs(jobs)
            add_triggers_and_crontab(jobs)
            upgrade(jobs, new_program, programs, old_programs)
            let_everything_run(jobs)
            use_old_commands(jobs, old_programs)
            audit(jobs)
            check_way_back(jobs, old_programs)
    return [f"{store}: {what}" for what in jobs.failures]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", required=True, type=Path, metavar="DIR", help="the version to upgrade to")
    parser.add_argument("--old-bin", type=Path, metavar="DIR", help=f"the release, in place of a build of {RELEASE}")
    parser.add_argument("--store", choices=STORES, help="only this one")
    parser.add_argument("--keep", action="store_true", help="keep logs and state afterwards")
    args = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("it needs root")
    stores = [args.store] if args.store else STORES
    if "postgresql" in stores and subprocess.run([KIT / "postgres.sh"]).returncode != 0:
        sys.exit("it needs PostgreSQL, or --store sqlite")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    add_users()
    old_program = args.old_bin.resolve() / "slalom" if args.old_bin else build_release()
    failures = [what for store in stores for what in run(old_program, args.bin.resolve() / "slalom", store, args.keep)]
    for what in failures:
        print(f"FAILED on {what}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
