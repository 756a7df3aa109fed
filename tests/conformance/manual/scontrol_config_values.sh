# since: after 22.05
# set: AccountingStoreFlags=job_script,job_comment
# set: PrivateData=usage,Reservations
# set: PriorityFlags=no_fair_tree
# set: PriorityUsageResetPeriod=monthly
# set: PrologFlags=alloc
# set: HealthCheckNodeState=idle,cycle
# set: HealthCheckTimeout=20
# set: RequeueExit=1-3,7
# set: PropagateResourceLimitsExcept=MEMLOCK
# `scontrol show config` and `sacctmgr show config` spell flags in one way, however slurm.conf has them.
keys='AccountingStoreFlags|PrivateData|PriorityFlags|PriorityUsageResetPeriod|PrologFlags|HealthCheck(NodeState|Timeout)'
keys+='|RequeueExit(Hold)?|PropagateResourceLimits(Except)?|MaxNodeCount|JobCompPass|Slurm(ctl)?dHttpAuthParameters'
scontrol show config | grep -E "^($keys) " | LC_ALL=C sort
sacctmgr show config | grep -E '^(SlurmDBD|TrackWCKey|Purge(Event|Job|Resv|Step|TXN)After)'
show sacctmgr reconfigure
show sacctmgr reconfigure now
