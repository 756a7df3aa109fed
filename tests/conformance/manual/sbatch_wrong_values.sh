# sbatch has Slurm's lines and exit status for a value that is wrong, or that another option excludes.
# since: after 22.05
try() { echo "$*:"; show sbatch --quiet --hold "$@" --wrap true; }
: >empty
try --nodefile=empty
try --nodefile=missing
try --nodelist=./empty
SLURM_HOSTFILE=empty try
try --distribution=arbitrary
try --distribution=plane=0
try --begin=2030-01-01Z
try --deadline=soon
try --time=5 --time-min=6
try --priority=-1
try --priority=4294967294
try --acctg-freq=weather=1
try --profile=weather
try --delay-boot=soon
try --oom-kill-step=2
try --gres-flags=tight
try --prefer=quantum
try --batch=amd --constraint=intel
try --exclusive --oversubscribe
try --verbose
SBATCH_MEM_PER_NODE=5 SBATCH_MEM_PER_CPU=5 try
as kit_ann sbatch --uid=root --wrap true
