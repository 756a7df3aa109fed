# Filters and widths that apply to a part of a listing.
# since: after 22.05
# profile: varied
# one host: its profile has more nodes than there are hosts
job=$(submit -w 'n[1-2]' -o /dev/null --wrap 'srun sleep 300')
eventually prints 2 bash -c "squeue -h -s -j $job | wc -l"
echo "== only the steps on that node"
squeue -h -s -w n2 -o '%j %N'
echo "== a filter from a variable does not conflict"
SQUEUE_NAMES=other squeue -h --only-job-state
echo "status $?"
scancel "$job"
finish "$job"
echo "== sinfo cuts a list of nodes"
sinfo -h -p long -o '%.3N|'
echo "== --exact sets nodes apart by their CPUs"
sinfo -h -e -S N -o '%N %C'
echo "== another cluster beside this one"
sinfo -h -M kit,other -p long -o %N 2>&1
