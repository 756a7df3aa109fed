"""Snakemake: sum squares in three parts and add them up; one part fails once and is retried."""

import csv
import subprocess
from pathlib import Path

Path("Snakefile").write_text('''
rule total:
    input: expand("part{n}.txt", n=range(3))
    output: "total.txt"
    resources: slurm_partition="gpu", gres="gpu:1"
    shell: "awk '{{s += $1}} END {{print s}}' {input} > {output}; echo $SLURM_JOB_PARTITION $CUDA_VISIBLE_DEVICES >> {output}"

rule part:
    output: "part{n}.txt"
    threads: 2
    shell:
        """
        echo $SLURM_JOB_ID $SLURM_STEP_ID $SLURM_CPUS_PER_TASK >> tries{wildcards.n}
        if [ {wildcards.n} = 1 ] && [ $(wc -l < tries1) = 1 ]; then exit 3; fi
        seq {wildcards.n}00 {wildcards.n}99 | awk '{{s += $1 * $1}} END {{print s}}' > {output}
        """
''')
# A poll that finds nothing finished adds 10 s to the wait, so polling sooner ends later.
run = subprocess.run(
    [
        "snakemake",
        "--executor",
        "slurm",
        "--jobs",
        "4",
        "--retries",
        "1",
        "--cores",
        "8",
        "--scheduler",
        "greedy",
        "--latency-wait",
        "2",
        "--seconds-between-status-checks",
        "8",
        "--slurm-init-seconds-before-status-checks",
        "8",
        "--slurm-efficiency-report",
        "--default-resources",
        "mem_mb=500",
        "runtime=5",
    ],
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    text=True,
)
print(run.stdout)
assert run.returncode == 0

total = Path("total.txt").read_text().split()
assert total == [str(sum(n * n for n in range(300))), "gpu", "0"], total
tries = [[line.split() for line in Path(f"tries{n}").read_text().splitlines()] for n in range(3)]
assert [len(part) for part in tries] == [1, 2, 1], tries
assert len({job for part in tries for job, *_ in part}) == 4, tries
assert all(rest == ["0", "2"] for part in tries for _, *rest in part), tries
assert f"SLURM-job '{tries[1][0][0]}' failed, SLURM status is: 'FAILED'" in run.stdout
(report,) = Path().glob("efficiency_report_*.csv")
steps = {row["JobID"]: row["NCPUS"] for row in csv.DictReader(report.open())}
assert all(steps.get(f"{part[-1][0]}.0") == "2" for part in tries), steps
