# Sockets, cores and threads beside a fixed number of nodes imply a number of tasks; srun needs all three.
# since: after 22.05
# profile: threads
say='[ "${SLURM_PROCID:-0}" != 0 ] || echo tasks ${SLURM_NTASKS:-unset}, CPUs $SLURM_JOB_CPUS_PER_NODE'
try() { echo "$*: $("$1" -Q "${@:2}" sh -c "$say" 2>&1 | unhinted | grep -v revoked)"; }
try salloc -B2:2
try salloc -N1-2 -B2:2
try salloc -N2 --sockets-per-node=2
try salloc --sockets-per-node=2
try salloc -N2 --hint=nomultithread --exclusive
try salloc --threads-per-core=1 -B2
try srun -N2 -B2:2
try srun -B2:2:1
try salloc -B2:4
try salloc -N0
try salloc -N2 -n3 --ntasks-per-node=1
try salloc --ntasks-per-core=2 --threads-per-core=1
try salloc -N3 -n4 -m plane=2
