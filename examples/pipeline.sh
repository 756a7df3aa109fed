#!/bin/bash
# Three stages, each of which starts when the one before has succeeded. Run it yourself, as `./pipeline.sh`:
# it submits the jobs, and waits for the last. The files go to the folder pipeline/.
# shellcheck disable=SC2016 # The jobs expand the variables in single quotes, not this script.
set -euo pipefail
mkdir -p pipeline
cd pipeline

# --parsable prints only the job's id, for the next stage to name.
split=$(sbatch --parsable --job-name=split --wrap 'seq 1000 | split --lines=250 --numeric-suffixes --suffix-length=1 - part')

# If a stage fails, --kill-on-invalid-dep cancels those after it, which would otherwise wait for ever.
add=$(sbatch --parsable --job-name=add --dependency="afterok:$split" --kill-on-invalid-dep=yes --array=0-3 \
  --wrap 'echo $(($(paste -sd+ "part$SLURM_ARRAY_TASK_ID"))) > "sum$SLURM_ARRAY_TASK_ID"')

# A dependency on an array waits for all its tasks.
sbatch --wait --job-name=total --dependency="afterok:$add" --kill-on-invalid-dep=yes \
  --wrap 'echo $(($(cat sum? | paste -sd+))) > total'
echo "The numbers from 1 to 1000 add up to $(cat total)."
