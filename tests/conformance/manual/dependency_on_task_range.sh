# A dependency may name some of an array's tasks in brackets. An unknown job is over, and did not succeed or fail.
# since: after 22.05
array=$(submit --hold --array=1-4 --wrap true)
for dependency in "afterok:${array}_[1-2]" "afterany:${array}_[1,3],singleton" aftercorr:9999 "afterany:9999,after:${array}_4"; do
  job=$(submit --begin=now+1hour --dependency="$dependency" --wrap true)
  squeue -h -j "$job" -o %E | sed 's/,singleton(unfulfilled)//'
done
show sbatch --dependency=afternotok:9999 --wrap true
