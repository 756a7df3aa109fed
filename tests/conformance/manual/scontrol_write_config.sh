# write config saves a slurm.conf that has what scontrol changed, under a name that ends with the time.
scontrol create PartitionName=added Nodes=n2 GraceTime=40
scontrol write config "$PWD/saved" | sed 's/saved\..*/saved.TIME/'
grep -E '^(ClusterName|MaxArraySize|KillWait)=' saved.* | sort
grep '^PartitionName=added ' saved.* | grep -oE '\b(Nodes|GraceTime)=\S+' | sort
scontrol delete PartitionName=added
