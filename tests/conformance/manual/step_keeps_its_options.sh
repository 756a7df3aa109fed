# scontrol show step has a step's binding, frequencies and totals.
# since: after 22.05
shown() {
  echo "== $*"
  srun --quiet "$@" bash -c '[ $SLURM_PROCID != 0 ] || scontrol show step $SLURM_JOB_ID.0' 2>/dev/null |
    grep -oE '(TresBind|TresPerStep|TresPerSocket|CPUFreqReq|CPU_m.._freq|Governor)=\S+'
}
shown --gpus=2 -c3 -n2
shown --gpus-per-task=1 -n2
shown --gres=gpu:a100:1 --gpu-bind=closest
shown --gpus-per-socket=1 --sockets-per-node=1
shown --ntasks-per-gpu=1 -G1
shown --cpu-freq=low
shown --cpu-freq=1000-2000:performance
