# Where one count gives way to another, and where it does not.
# since: after 22.05
try() { echo "$*:" $(salloc -Q -I10 "$@" printenv SLURM_TASKS_PER_NODE 2>&1 | unhinted); }
try -N1 -n3 --ntasks-per-node=2 --exclusive
try -N2 -n5 --ntasks-per-node=2 --exclusive
try -N2 --gpus-per-task=1
try -N2 -c2 --gpus-per-task=1
try -w n3 --gres=gpu:1 --gpus-per-task=1
try -w n3 --gres=gpu:1 --gpus-per-task=1 --hint=nomultithread
echo "== an overcommitted job needs the CPUs of one task"
fields "$(submit -H -N1 --ntasks-per-node=2 --overcommit --wrap true)" MinCPUsNode
echo "== a step that lacks both CPUs and memory"
salloc -Q -N2 -n4 --ntasks-per-node=2 srun -N1 -n4 --mem=4G true 2>&1 | grep -o 'More processors.*\|Memory required.*'
echo "== all the tasks of an uneven job"
salloc -Q -n4 -w n2,n4 srun --ntasks-per-node=2 printenv SLURM_STEP_TASKS_PER_NODE | uniq
echo "== no more nodes than it needs"
salloc -Q -N1-3 -n2 --gpus-per-task=1 printenv SLURM_JOB_NODELIST
salloc -Q -n12 --contiguous -w n3 printenv SLURM_JOB_NODELIST
echo "== a GPU for each socket that the CPUs take"
for tasks in 1 8; do
  salloc -Q -n$tasks --sockets-per-node=1 --gpus-per-socket=1 srun printenv SLURM_GPUS_ON_NODE | uniq
done
echo "== a step's GPUs are on the job's second node"
other=$(submit -w n3 --gpus=1 -o /dev/null --wrap 'sleep 300')
await "$other" RUNNING
salloc -Q -N2 --gpus=3 srun -N1 -n1 --gpus=2 printenv SLURMD_NODENAME 2>&1
scancel "$other"
finish "$other"
echo "== more tasks than there are GPUs for"
try -n8 --ntasks-per-gpu=1 --gpus=1 --gpus-per-node=1
try -n12 --gpus-per-node=2 --gpus-per-task=1
echo "== a whole node's steps get the GPUs that --ntasks-per-gpu implies"
salloc -Q -N1 --ntasks-per-gpu=1 --exclusive srun printenv SLURM_GPUS_ON_NODE
echo "== counts of GPUs that cannot hold"
try -n12 --ntasks-per-gpu=2 --gres=gpu:1
try --gpus=a100:1 --gpus-per-node=v100:1
try -N1 -n2 --ntasks-per-node=1 --gpus-per-node=1 --exclusive
echo "== a task on each node for --gpus-per-task"
salloc -Q -N2 --gpus-per-task=1 printenv SLURM_NTASKS
