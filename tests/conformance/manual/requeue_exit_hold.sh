# set: RequeueExitHold=7
# A job that exits with one of RequeueExitHold's codes waits as SPECIAL_EXIT, which is not PENDING.
job=$(submit --wrap 'exit 7'); await "$job" SPECIAL_EXIT
squeue -h -o '%i %t %Q'
echo "pending: $(squeue -h -t PD -o %i)"
scancel "$job"
