#!/bin/bash
# A parameter sweep: one submission runs the script once for each index, here at most two at a time.
# Submit it with `sbatch sweep.sh`, and read sweep-JOBID/*.out. The folder is made for you.
#SBATCH --job-name=sweep
#SBATCH --array=1-5%2
#SBATCH --output=sweep-%A/%a.out
#SBATCH --time=5

limit=$((10 ** SLURM_ARRAY_TASK_ID))
primes=$(seq 2 "$limit" | factor | awk 'NF == 2' | wc -l)
echo "$primes primes up to $limit"
