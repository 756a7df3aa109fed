# The limits of a Relative QOS are percentages of the cluster. One that a partition has is not for jobs.
# set: AccountingStorageEnforce=associations,limits,qos
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
try add qos part Flags=Relative MaxTRES=cpu=25,node=50
quietly modify account root set QOS+=part
scontrol reconfigure
eventually sbatch --test-only -q part --wrap true
await "$(submit -q part -n8 --wrap true)" COMPLETED
await_reason "$(submit -q part -n9 --wrap true)" QOSMaxCpuPerJobLimit
await_reason "$(submit -q part -N3 --wrap true)" QOSMaxNodePerJobLimit
scontrol update PartitionName=gpu QOS=part
show sbatch -q part --wrap true
await_reason "$(submit -p gpu -n5 --wrap true)" QOSMaxCpuPerJobLimit
