# Under CR_CPU, a job fills one socket before the next.
# set: SelectTypeParameters=CR_CPU_Memory
for options in -n2 -n6 '-n2 -c2'; do
  echo "$options:" $(salloc -Q $options sh -c 'scontrol -d show job $SLURM_JOB_ID' | grep -o 'CPU_IDs=[^ ]*')
done
