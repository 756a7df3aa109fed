# A job of whole nodes has all their CPUs and GPUs, but its steps get only what was asked for.
say='[ $SLURM_PROCID != 0 ] || echo CPUs $SLURM_CPUS_ON_NODE, GPUs ${SLURM_GPUS_ON_NODE:-none}, memory ${SLURM_MEM_PER_CPU:-unset}'
try() { echo "$*: $("$@" sh -c "$say")"; }
try srun -Q -w n3 --exclusive
try srun -Q -w n3 --exclusive -n2 --gres=gpu:1
try salloc -Q -w n3 --exclusive --gres=gpu:1 srun
try salloc -Q -w n3 --exclusive --mem-per-cpu=50 srun --gres=gpu:2
