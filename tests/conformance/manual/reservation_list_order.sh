# isolated
# since: after 22.05
# Of several reservations a job takes one that has begun and has room, also for each task of an array.
reserve() { scontrol create reservation ReservationName="$1" StartTime="$2" Duration=90 Nodes="$3" Users=root; }
reserve late now+1hour n1; reserve small now n2; reserve large now 'n[3-4]'
show sbatch --reservation=small,unknown --wrap true
for options in --reservation=late,small '--reservation=small,large -N2'; do
  job=$(submit -t 5 $options -o result --wrap 'echo $SLURM_JOB_RESERVATION $SLURM_JOB_NODELIST')
  finish "$job"; cat result; fields "$job" Reservation
done
array=$(submit -t 5 --array=1-3 --exclusive --reservation=small,large --wrap 'sleep 600')
await "$array" RUNNING
squeue -h -R large -o '%N %v' | sort
