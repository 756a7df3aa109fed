#!/bin/bash
# The smallest job. Submit it with `sbatch hello.sh`, and read hello-JOBID.out.
#
# Lines that start with #SBATCH are options for sbatch. They come before the first command.
#SBATCH --job-name=hello
#SBATCH --output=hello-%j.out
#SBATCH --time=1
#SBATCH --mem=100M

echo "Hello from job $SLURM_JOB_ID on $SLURMD_NODENAME, with $SLURM_CPUS_ON_NODE CPU and $SLURM_MEM_PER_NODE MB of memory."
