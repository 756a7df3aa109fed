# Less common spellings of sbatch's values, as the job's record shows them.
# since: after 22.05
try() { local key=$1; shift; fields "$(submit --hold "$@" --wrap true 2>/dev/null)" "$key"; }
try NumNodes --nodes=3,1
try NumNodes --nodes=1-15:4
try DelayBoot --delay-boot=5
try Switches --switches=1
SBATCH_WAIT4SWITCH=2 try Switches --switches=1
try TresFreq --gpus=1 --gpu-freq=450,memory=low
try Network --network=no_vni
job=$(submit --time=1 --begin=tomorrow18:00 --wrap true)
[[ $(fields "$job" EligibleTime) == *T18:00:00 ]] && echo "eligible at six"
job=$(submit --profile=task,energy --network=no_vni --gpus=1 --gpu-freq=low -o 'try%3r' \
  --wrap 'echo $SLURM_PROFILE $SLURM_NETWORK $SLURM_GPU_FREQ' 2>/dev/null)
finish "$job"; cat try000
