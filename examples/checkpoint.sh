#!/bin/bash
# Work that outlasts its time limit. Warned shortly before the limit, the job saves its place and puts itself back
# in the queue, and its next run goes on from there. Submit it with `sbatch checkpoint.sh [STEPS]`.
#SBATCH --job-name=checkpoint
#SBATCH --output=checkpoint-%j.out
#SBATCH --time=1
#SBATCH --signal=B:USR1@15   # B: warns this shell, 15 seconds before the limit.
#SBATCH --requeue
#SBATCH --open-mode=append   # Each run adds to the same output file.

steps=${1:-500}
saved=checkpoint-$SLURM_JOB_ID.step
warned=
trap 'warned=yes' USR1

finished=$(cat "$saved" 2> /dev/null || echo 0)
while ((finished < steps)); do
  sleep 0.2 # The real work goes here.
  finished=$((finished + 1))
  echo "step $finished of $steps, in run ${SLURM_RESTART_COUNT:-0}"
  if [[ $warned ]]; then
    echo "$finished" > "$saved"
    exec scontrol requeue "$SLURM_JOB_ID"
  fi
done
rm -f "$saved"
