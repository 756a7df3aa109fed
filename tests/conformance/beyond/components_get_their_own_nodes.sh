# A heterogeneous job starts at once and names its id. Its components share a node only when they must.
lists='SLURM_JOB_NODELIST_HET_GROUP_0 SLURM_JOB_NODELIST_HET_GROUP_1'
salloc -N1 : -N1 printenv $lists 2>&1 | grep -v "are ready for job"
salloc -Q -w n3 : -w n3 printenv $lists
