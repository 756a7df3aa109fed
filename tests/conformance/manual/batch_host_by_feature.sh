# --batch runs the script on the first of the job's nodes that has the features, or else on its first node.
# since: after 22.05
run() {
  job=$(submit "$@" -o 'on-%N' --wrap 'echo $SLURMD_NODENAME of $SLURM_JOB_NODELIST; srun -l printenv SLURMD_NODENAME | sort | xargs')
  finish "$job"; fields "$job" BatchFeatures BatchHost; tail -v on-*; rm on-*
}
run -N4 --constraint='intel|amd' --batch=amd
run -N2 -w 'n[1-2]' --constraint='intel|amd' --batch=amd
