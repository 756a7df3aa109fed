#!/usr/bin/env python3
"""Move a real Slurm to Slalom with `slalom migrate`, and check what has arrived.

    migrate.py --bin DIR [--slurm DIR] [--made-up N [--store-url URL]]

It fills Slurm with accounts, usage, history, reservations and waiting jobs, exports it, and imports that into a Slalom
cluster which has already run a job. Then sacct, sshare and other listings must print what Slurm's did, and each waiting
job must run once, as it was submitted, after its release. Damaged exports must load nothing.

With --made-up it then repeats Slurm's history under new ids until there are N jobs, and measures their import.
Needs root and Slurm: see README.md.
"""

from __future__ import annotations

import argparse
import difflib
import itertools
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from cluster import Cluster
from conform import add_users

KIT = Path(__file__).resolve().parent
SETTINGS = [
    "PriorityType=priority/multifactor",
    # Usage would otherwise fade between the two listings.
    "PriorityDecayHalfLife=0",
    "PriorityUsageResetPeriod=NONE",
    "AccountingStorageEnforce=associations,limits,qos",
    "AccountingStoreFlags=job_comment",
    "SchedulerParameters=batch_sched_delay=0,bf_interval=1,sched_interval=1",
]

PAST = r"""
quietly() { "$@" > /dev/null; }
quietly sacctmgr -i add qos short MaxWall=10 GrpTRESMins=cpu=1000,mem=100000 Flags=NoDecay Description='a|b'
quietly sacctmgr -i add qos other Priority=5 MaxTRESPerUser=gres/gpu=1 MaxSubmitJobsPerUser=9
quietly sacctmgr -i add account science Description=$'one | two\nlines' QOS=normal,short
quietly sacctmgr -i add account physics Parent=science GrpTRESMins=cpu=500 Fairshare=5 QOS+=other MaxJobs=7
quietly sacctmgr -i add account 'a|b',gone Parent=physics
quietly sacctmgr -i add user kit_ann Account=physics,gone DefaultAccount=physics MaxSubmitJobs=50
quietly sacctmgr -i add user kit_bob Account=science Partition=debug Fairshare=3 QOS-=short AdminLevel=Operator
quietly sacctmgr -i add coordinator Account=physics Names=kit_bob
quietly sacctmgr -i add resource matlab Server=far Type=License Count=10 Cluster=kit PercentAllowed=50
eventually sh -c 'scontrol show assoc_mgr flags=assoc | grep UserName=kit_bob'
scontrol update NodeName=n4 State=DRAIN Reason=brief
quietly scontrol create reservation ReservationName=past Start=now Duration=60 Nodes=n4 Users=root

as kit_ann sbatch -Q -J $'a|b\nc\'' --comment='x"y|z' -n4 -N2 --wrap 'srun sleep 2; srun -n1 false'
as kit_bob sbatch -Q -w n1 -c2 --mem=9G --wrap 'sleep 3; kill -9 $$'
as kit_ann sbatch -Q -A gone -p gpu -G1 -L solver --array=1-3 -q short --wrap 'sleep 1'
scancel "$(submit --hold --wrap true)"
scancel "$(submit --hold --array=1-5 --wrap true)"
scancel "$(submit --begin=now+1hour --wrap true)"
sbatch -Q -N1 : -N1 --wrap 'srun true : true'
quietly srun -n2 hostname
requeued=$(submit --wrap '[ -n "$SLURM_RESTART_COUNT" ] || sleep 100; echo "restart $SLURM_RESTART_COUNT" >> ran')
echo "$requeued" > requeued
await "$requeued" RUNNING
eventually prints "$requeued" squeue -h -o %i
scontrol update PartitionName=debug State=DOWN
scontrol update PartitionName=gpu State=DOWN
scontrol requeue "$requeued"
await "$requeued" PENDING
scontrol update JobId="$requeued" StartTime=now
scontrol delete ReservationName=past
scontrol update NodeName=n4 State=RESUME
eventually sacctmgr -i delete user kit_ann Account=gone
quietly sacctmgr -i delete account gone
"""

PRESENT = r"""
cat > job.sh << 'END'
#!/bin/bash
#SBATCH --signal=B:USR1@30 -o out-%j.txt
echo "$SLURM_JOB_ID $USER [$SLURM_JOB_NAME] $# [$1] $SECRET $(umask) $SLURM_CPUS_PER_TASK $SLURM_GPUS_ON_NODE" >> ran
END
touch ran; chmod 666 ran
first=$(umask 027; SECRET=$'caf\xe9' as kit_ann sbatch --parsable -J '"two" words' -c2 --mem-per-cpu=200 -m cyclic \
  --gres=gpu:1 -x n1 -C amd -t 7 ./job.sh 'a b' -m)
array=$(submit -a 1-7:3%2 -d "afterok:$first" \
  --wrap 'echo "task $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT" >> ran')
submit -d "afterany:1,afterok:$array" -N2 -n3 --wrap 'echo "last $(grep -c ^task ran) $(srun hostname | wc -l)" >> ran'
submit -N1 : -n2 --wrap 'echo "components $SLURM_HET_SIZE" >> ran'
split=$(submit -a 1-4 -J split --wrap 'echo "split $SLURM_ARRAY_TASK_ID $SLURM_MEM_PER_NODE" >> ran' --mem=10)
scontrol uhold "${split}_2"
scontrol update JobId="${split}_3" MinMemoryNode=50
SBATCH_OPEN_MODE=append submit -J $'two\nJobId=1 lines' --mincpus=3 -o ran --wrap 'echo "cpus $SLURM_CPUS_ON_NODE"'
submit --hold -J held --wrap 'echo held >> ran'
lost=$(as kit_ann sbatch --parsable -J lost --wrap 'echo lost >> ran')
rm "$KIT_ROOT"/state/hash.*/"job.$lost/environment"
running=$(submit -p long -w n2 --wrap 'sleep 1000'); await "$running" RUNNING
submit -J orphan -d "afterany:$running" --wrap 'echo orphan >> ran'
scontrol create reservation ReservationName=maint Start=now+1day Duration=60 Nodes=n[1-2] Users=root,kit_ann \
  Flags=MAINT,DAILY
scontrol create reservation ReservationName=begun Start=now Duration=600 Nodes=n4 Accounts=physics
scontrol create reservation ReservationName=swap Start=now+2days Duration=60 NodeCnt=1 Users=root Flags=REPLACE
scontrol update NodeName=n4 State=DRAIN Reason='bad | disk'
eventually prints RUNNING sacct -nX -j "$running" -o State
# Slurm adds up usage only every few minutes, and whenever a job ends. The running job has added none.
echo "$first" > first
"""

# An array's task gets its id when it starts, so the requeued job need not be the last of these.
ENDED = "-D -P -j $(seq $((first - 1)) | grep -vxf requeued | paste -sd,)"
LISTINGS = [
    f"sacct {ENDED} -o JobID,JobIDRaw,User,UID,Group,Account,Partition,QOS,State,ExitCode,DerivedExitCode,Reason,Flags",
    f"sacct {ENDED} -o JobID,Submit,Eligible,Start,End,Elapsed,Suspended,Timelimit,CPUTimeRAW,Priority,WorkDir,Comment",
    f"sacct {ENDED} -o JobID,NodeList,NNodes,NCPUS,NTasks,AllocTRES,ReqTRES,ReqMem,ReqCPUS,Layout,Constraints",
    f"sacct {ENDED} -o JobID,TotalCPU,UserCPU,SystemCPU,MaxRSS,MaxRSSNode,MaxVMSize,AveCPU,MinCPU,MaxDiskRead,MaxPages",
    f"sacct {ENDED} -X -o JobID,State,TotalCPU",
    "sacct -P -u kit_ann -A physics,gone -S now-1hour -E now -s CD,F -o JobID,State",
    "sshare -aP -o Account,User,RawShares,RawUsage,GrpTRESMins",
    "sacctmgr -nP show assoc format=Account,User,Partition,Share,QOS,MaxJobs,MaxSubmit,GrpTRESMins | sort",
    "sacctmgr -nP show qos format=Name,Description,Priority,Flags,MaxWall,GrpTRESMins,MaxTRESPU,MaxSubmitPU | sort",
    "sacctmgr -nP show user WithCoord format=User,DefaultAccount,AdminLevel,Coordinators",
    "scontrol show licenses | grep -A1 matlab | grep -oE '(LicenseName|Total)=[^ ]*'",
    "scontrol show assoc_mgr flags=qos qos=short | grep -o 'GrpTRESMins=[^ ]*' | grep -oE '=cpu=[^,]*,mem=[^,]*'",
    "scontrol -o show reservation | grep -oE '(ReservationName|StartTime|EndTime|Nodes|Users|Accounts)=[^ ]*' | sort",
    "sinfo -hR -o '%N %E %u %H'",
    "sacctmgr -nP show event Event=Node Start=now-1hour format=NodeName,Start,End,State,Reason | grep brief",
    "sacctmgr -nP show reservation Start=now-1hour Name=past format=Name,Start,End,TRES",
    "sacctmgr -nP show transaction Action='Add QOS' format=Time,Action,Actor,Where | head -2",
    "squeue -hr -t PD -n wrap,split -O JobID,UserName,Account,SubmitTime,TimeLimit,NumTasks,RestartCnt | sort -u",
]

failures: list[str] = []


def check(what: str, got: object, expected: object) -> None:
    print(f"{'ok  ' if got == expected else 'FAIL'} {what}", flush=True)
    if got != expected:
        failures.append(what)
        wanted, found = (str(value).splitlines() for value in (expected, got))
        print("\n".join(difflib.unified_diff(wanted, found, "expected", "got", lineterm="", n=0)))


def shell(cluster: Cluster, work: Path, script: str) -> str:
    """What a script prints. It must succeed."""
    prelude = f"set -e; . {KIT}/case_lib.sh; [[ ! -e first ]] || first=$(< first)\n"
    result = cluster.run("bash", "-c", prelude + script, cwd=work, timeout=300, errors="replace")
    if result.returncode != 0:
        sys.exit(f"this failed:\n{script}\n{result.stdout}{result.stderr}")
    return result.stdout


def migrate(cluster: Cluster, slalom: str, *words: str | Path) -> subprocess.CompletedProcess[str]:
    return cluster.run(slalom, "migrate", *map(str, words), timeout=3600)


def export_from_slurm(args: argparse.Namespace, slalom: str, work: Path) -> list[str]:
    """Returns Slurm's listings."""
    with Cluster(args.slurm, settings=SETTINGS) as slurm:
        shell(slurm, work, PAST)
        shell(slurm, work, PRESENT)
        exported = migrate(slurm, slalom, "export", work / "export")
        print(exported.stdout + exported.stderr)
        check("the export succeeds", exported.returncode, 0)
        check("it lists the running job", exported.stdout.count("of root: it is running"), 1)
        check("and the job without an environment", exported.stdout.count("will stay held"), 1)
        paths = [work / "export", *(work / "export").iterdir()]
        check("only its maker can read it", {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths}, {0})
        check("a folder is not filled twice", migrate(slurm, slalom, "export", work / "export").returncode, 1)
        check("a second export succeeds", migrate(slurm, slalom, "export", work / "second").returncode, 0)
        return [shell(slurm, work, listing) for listing in LISTINGS]


def check_damage(cluster: Cluster, slalom: str, work: Path) -> None:
    everything = "sacct -DaP -S 2000-01-01; sacctmgr -P show assoc; squeue; sinfo -R; scontrol show reservation"
    before = shell(cluster, work, everything)
    for file in sorted((work / "export").iterdir()):
        lines = file.read_text().splitlines(keepends=True)
        last_row = len(lines) - 1
        changed = lines[: last_row - 1] + [lines[last_row - 1].replace('","', '","x', 1), lines[last_row]]
        for damage, text, line in (("changed", changed, last_row), ("cut short", lines[:-1], len(lines))):
            shutil.copytree(work / "export", work / "damaged", dirs_exist_ok=True)
            (work / "damaged" / file.name).write_text("".join(text))
            result = migrate(cluster, slalom, "import", work / "damaged")
            named = re.findall(r"damaged/(\S+), line (\d+)", result.stderr)
            check(f"{file.name} {damage} is refused by line", (result.returncode, named), (1, [(file.name, str(line))]))
    check("a damaged export loads nothing", shell(cluster, work, everything), before)


def check_import(args: argparse.Namespace, slalom: str, work: Path, from_slurm: list[str]) -> None:
    with Cluster(args.bin, settings=SETTINGS) as cluster:
        shell(cluster, work, "srun -J own true; sacctmgr -i modify user root set RawUsage=0")
        check_damage(cluster, slalom, work)
        as_user = shell(
            cluster,
            work,
            f"cp -r export open; chmod -R a+rX open; as kit_ann {slalom} migrate import open || echo refused",
        )
        check("an ordinary user cannot import", as_user, "refused\n")
        imported = migrate(cluster, slalom, "import", work / "export")
        print(imported.stdout + imported.stderr)
        check("the import succeeds", imported.returncode, 0)
        check("importing twice succeeds", migrate(cluster, slalom, "import", work / "export").returncode, 0)
        check(
            "another export of the cluster is refused",
            migrate(cluster, slalom, "import", work / "second").returncode,
            1,
        )

        own = shell(cluster, work, "sacct -nDXP -j 1 -o JobName | tail -1")
        check("the cluster's own job stays", own, "own\n")
        own_lines = int(shell(cluster, work, "sacct -nDP -j 1 --name=own | wc -l"))
        for when in ("", " after a restart"):
            for listing, expected in zip(LISTINGS, from_slurm, strict=True):
                lines = shell(cluster, work, listing).splitlines(keepends=True)
                if ENDED in listing:
                    del lines[-1 if "-X" in listing else -own_lines :]
                check(listing[:100] + when, "".join(lines), expected)
            cluster.stop("slurmctld")
            cluster.start_controller()
        names = json.loads(shell(cluster, work, "sacct --json -j 1"))["jobs"]
        check("a name keeps its bar, quote and line break", [job["name"] for job in names], ["a|b\nc'"])
        dump = shell(cluster, work, "sacctmgr -nP show account science format=Description")
        check("so does a description", dump, "one | two\\nlines\n")
        check_release(cluster, slalom, work)


def check_release(cluster: Cluster, slalom: str, work: Path) -> None:
    check("the waiting jobs are held", shell(cluster, work, "squeue -h -o %r | sort -u; cat ran"), "JobHeldAdmin\n")
    refused = shell(cluster, work, "as kit_ann scontrol release $first 2> /dev/null || echo refused")
    check("their owners cannot release them", refused, "refused\n")
    last_id, new_id = shell(cluster, work, "squeue -h -o %A | sort -n | tail -1; submit --wrap true").split()
    check("new ids start above Slurm's", int(new_id), int(last_id) + 1)
    check("the release succeeds", migrate(cluster, slalom, "release").returncode, 0)
    held = "held JobHeldUser\nlost JobHeldUser\norphan JobHeldUser\nsplit JobHeldUser"
    shell(cluster, work, f"eventually prints '{held}' squeue -h -o '%j %r'")
    first = (work / "first").read_bytes().strip()
    expected = [
        first + b' kit_ann ["two" words] 2 [a b] caf\xe9 0027 2 1',
        b"components 2",
        b"cpus 3",
        b"last 3 3",
        b"restart 1",
        *(b"split 1 10", b"split 3 50", b"split 4 10"),
        *(b"task %d of 3" % task for task in (1, 4, 7)),
    ]
    check("each runs once, as it was submitted", sorted((work / "ran").read_bytes().splitlines()), expected)
    check("its output goes where it said", (work / f"out-{first.decode()}.txt").exists(), True)
    lost = "lost=$(squeue -h -n lost -o %i); as kit_ann scontrol release $lost; finish $lost; tail -1 ran"
    check("a job without its environment runs when its owner says", shell(cluster, work, lost), "lost\n")


def write_table(folder: Path, name: str, export_id: str, rows: Iterator[list[object]]) -> None:
    """In the format that crates/commands/src/migrate/folder.rs describes. The first row names the columns."""
    start = zlib.crc32((export_id + name).encode())
    with open(folder / f"{name}.jsonl", "wb") as file:
        for number, cells in enumerate(itertools.chain(rows, [[]])):
            rest = (("," if cells else "") + json.dumps(cells, separators=(",", ":"))[1:]).encode()
            file.write(b'["%08x"%s\n' % (zlib.crc32(number.to_bytes(8, "big") + rest, start), rest))


def made_up_history(real: list[list[object]], count: int) -> Iterator[list[object]]:
    """Slurm's lines, and then copies of its plain batch jobs with their steps, one every 30 s of the past."""
    columns = real[0]
    label, raw_id = columns.index("JobID"), columns.index("JobIDRaw")
    times = [columns.index(name) for name in ("Submit", "Eligible", "Start", "End")]
    patterns = [[line for line in real if str(line[label]).split(".")[0] == job] for job in ("1", "2")]
    yield from real
    now = int(time.time())
    for number in range(count):
        moments = [
            time.strftime("%FT%T", time.gmtime(now - 30 * (count - number + 9) + later)) for later in (0, 0, 9, 99)
        ]
        for pattern in patterns[number % 2]:
            line = pattern.copy()
            line[label] = line[raw_id] = str(1000 + number) + str(pattern[label])[1:]
            for position, moment in zip(times, moments, strict=True):
                line[position] = moment
            yield line


def peak_megabytes(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) >> 10


def measure_made_up(args: argparse.Namespace, slalom: str, work: Path) -> None:
    folder = work / "export"
    names, cells = (json.loads(line) for line in (folder / "about.jsonl").read_text().splitlines()[:2])
    real = [json.loads(line)[1:] for line in (folder / "history.jsonl").read_text().splitlines()[:-1]]
    write_table(folder, "history", cells[names.index("Id")], made_up_history(real, args.made_up))
    with Cluster(args.bin, settings=SETTINGS) as cluster:
        if args.store_url:
            cluster.stop("slurmctld")
            (cluster.conf.parent / "slalom.conf").write_text(f"StoreUrl={args.store_url}\n")
            for file in (cluster.root / "state").glob("slalom.db*"):
                file.unlink()
            cluster.start_controller()
        began = time.monotonic()
        command = subprocess.Popen([slalom, "migrate", "import", folder], env=cluster.env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(command.pid, 0)
        seconds = time.monotonic() - began
        controller = peak_megabytes(cluster.daemons["slurmctld"].pid)
        check("the made-up jobs import", status, 0)
        last = 1000 + args.made_up - 1
        listed = shell(cluster, work, f"sacct -nXP -j 1000,{last} -o JobID; submit --hold --wrap true")
        check("the first and the last are there", listed.split(), ["1000", str(last), str(last + 1)])
        peaks = f"{usage.ru_maxrss >> 10} MB for the command, {controller} MB for the controller"
        print(f"{args.made_up} jobs in {seconds:.1f} s, with at most {peaks}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bin", required=True, metavar="DIR")
    parser.add_argument("--slurm", default="/usr", metavar="DIR")
    parser.add_argument("--made-up", type=int, default=0, metavar="N")
    parser.add_argument("--store-url", metavar="URL", help="an empty PostgreSQL database, for the made-up jobs")
    args = parser.parse_args()
    add_users()
    slalom = str(Path(args.bin, "slalom").resolve())
    with tempfile.TemporaryDirectory(prefix="migrate-") as folder:
        work = Path(folder)
        work.chmod(0o777)
        from_slurm = export_from_slurm(args, slalom, work)
        check_import(args, slalom, work, from_slurm)
        if args.made_up:
            measure_made_up(args, slalom, work)
    print(f"migrate: {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
