# Under LLN, the least loaded of a job's nodes gives the most CPUs.
# set: SelectTypeParameters=CR_Core_Memory,CR_LLN
other=$(submit -w n1 -n2 -o /dev/null --wrap 'sleep 300')
await "$other" RUNNING
salloc -Q -p long -N2 -n6 printenv SLURM_JOB_NODELIST SLURM_JOB_CPUS_PER_NODE
