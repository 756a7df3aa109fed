# `sacctmgr reconfigure` reads the settings of accounting again, and leaves a partition as scontrol set it.
# isolated
sacctmgr -iQ add account lab
sacctmgr -iQ add user kit_ann,kit_bob Account=lab
scontrol update PartitionName=long State=DOWN
echo PrivateData=users >>"${SLURM_CONF%/*}/slurmdbd.conf"
printf '%s\n' PurgeJobAfter=6 PurgeEventAfter=90days PurgeTXNAfter=12hours >>"${SLURM_CONF%/*}/slalom.conf"
show as kit_ann sacctmgr reconfigure
as kit_ann sacctmgr -nP show user format=User
show sacctmgr reconfigure
as kit_ann sacctmgr -nP show user format=User
sacctmgr show configuration | sed -n '/^SlurmDBD/,$p' | grep -E '^(Private|Purge)'
sinfo -h -p long -o %a
