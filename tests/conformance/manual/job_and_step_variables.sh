# Variables that name a job or repeat a binding, and `%a` outside an array.
# since: after 22.05
sbatch -Q -W -o out --gres=gpu:1 --gpu-bind=closest --mem-bind=verbose,none --wrap '
  [ "$SLURM_JOB_SLUID" = "$(squeue -h -j $SLURM_JOB_ID -O sluid | xargs)" ] && echo its own SLUID
  echo $SLURM_TRES_BIND $SLURM_MEM_BIND_VERBOSE
  srun --mem-bind=quiet,none --gpu-bind=none printenv SLURM_TRES_BIND
  srun --mem-bind=quiet,none --tres-bind=gres/gpu:none printenv SLURM_TRES_BIND'
cat out
salloc -Q --mem-bind=local printenv SLURM_MEM_BIND SLURM_MEM_BIND_VERBOSE
srun sh -c '[ "$SLURM_JOB_GROUP" = "$(id -gn)" ] && [ "$SLURM_JOB_SLUID" ] && echo group and SLUID'
mkdir names
sbatch -Q -W -o names/script_%a_%b --wrap 'srun -o names/step_%a_%b true'
ls names
for word in off n; do fields "$(SBATCH_NO_REQUEUE=$word submit -H --wrap true)" Requeue; done
for options in -B2:x --wait-all-nodes=x '--gpus=2 --gpus-per-node=1 -n1'; do show sbatch $options --wrap true; done
