# SLURM_STEP_KILLED_MSG_NODE_ID chooses the node that says that a step was cancelled.
# since: after 22.05
for id in 0 1; do
  job=$(SLURM_STEP_KILLED_MSG_NODE_ID=$id submit -w n1,n2 -o out --wrap 'srun sh -c "touch up$SLURM_JOB_ID.\$SLURM_NODEID; exec sleep 600"')
  eventually test -e "up$job.0" -a -e "up$job.1"
  scancel "$job"; finish "$job"
  eventually grep -q 'STEP .* CANCELLED' out
  echo "== $id"
  grep -oE '(JOB|STEP) .* CANCELLED' out | sed "s/ $job/ ID/" | sort
done
