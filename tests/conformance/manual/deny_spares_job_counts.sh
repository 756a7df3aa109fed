# DenyOnLimit refuses a job for its size, but one over MaxJobs=0 only waits. An association's partition is found in any case.
# isolated
# set: AccountingStorageEnforce=associations,limits
sacctmgr -i add qos strict Flags=DenyOnLimit MaxJobs=0 MaxTRES=cpu=2 >/dev/null
sacctmgr -i add account lab >/dev/null
sacctmgr -i add user kit_ann Account=lab Partition=Mixed >/dev/null
sacctmgr -nP show assoc User=kit_ann format=Partition
scontrol create PartitionName=Mixed Nodes=n1
eventually as kit_ann sbatch --test-only -p Mixed --wrap true
await_reason "$(as kit_ann sbatch --parsable -p Mixed -q strict --wrap true)" QOSMaxJobsPerUserLimit
show as kit_ann sbatch -p Mixed -q strict -n3 --wrap true
