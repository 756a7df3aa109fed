# The first nodes give most of the CPUs, and the tasks are then spread evenly over those that the job has.
# since: after 22.05
# profile: threads
try() { echo "$*: $(salloc -Q "$@" sh -c 'echo CPUs $SLURM_JOB_CPUS_PER_NODE, tasks $SLURM_TASKS_PER_NODE')"; }
try -n13
try -N2 -n6
try -N2 -n6 -m cyclic
try -N2 -n7 -m block,pack
try -N1-3 -n7 -c2
try -N1-3 -n7 -c2 -m plane=2
try -N4 -n7 -c2
try -N2 -n9 --exclusive
try -N2 -n9 --spread-job
try -N2 -n6 --ntasks-per-node=4
try -N2 -n5 --threads-per-core=1
try -n4 --gpus=4
try -N1-3 --gpus=2
