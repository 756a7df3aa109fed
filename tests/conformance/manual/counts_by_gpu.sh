# CPUs, memory and nodes that follow from a count of GPUs or of a core's tasks.
# since: after 22.05
# profile: threads
echo "== a task has the CPUs of its GPUs"
fields "$(submit -H -n1 --gpus-per-task=2 --cpus-per-gpu=2 --wrap true)" CPUs/Task MinCPUsNode
echo "== also both threads of a core that it has to itself"
salloc -Q -n1 --gpus=1 --cpus-per-gpu=4 --ntasks-per-core=1 printenv SLURM_JOB_CPUS_PER_NODE
echo "== a total and a count for each node fix the nodes"
salloc -Q -N1-3 --gpus=1 --gpus-per-node=1 printenv SLURM_JOB_NUM_NODES
echo "== a step that counts by GPUs gets those of a whole node"
salloc -Q -w n3 --exclusive srun --cpus-per-gpu=3 printenv SLURM_GPUS_ON_NODE SLURM_CPUS_ON_NODE
salloc -Q -N3 --exclusive srun -N2 --cpus-per-gpu=3 true 2>&1 | grep -o 'Invalid generic.*'
echo "== a step has the memory of all its threads"
salloc -Q -n2 --ntasks-per-core=1 --mem-per-cpu=200 srun -n1 --exact \
  sh -c 'scontrol show step $SLURM_JOB_ID.0' | grep -o 'cpu=2,mem=[0-9]*M'
echo "== --use-min-nodes wins over --spread-job"
salloc -Q -N1-3 -n4 --spread-job --use-min-nodes printenv SLURM_JOB_NUM_NODES
echo "== --exclude narrows a list to choose from"
salloc -Q -N2 -w 'n[2-4]' -x n3 printenv SLURM_JOB_NODELIST
