# sstat's default columns, and the order of those that options add.
# since: after 22.05
job=$(submit -n2 --wrap 'srun sleep 600'); await "$job" RUNNING
eventually prints 2 sstat -n -P -j "$job.0" -o NTasks
sstat -P -j "$job" | cut -d'|' -f1-2
sstat -P -i -o NTasks -j "$job" | head -1
sstat -n -P -j "$job,$job" -o JobID
show sstat -n -j 999999
scancel "$job"; finish "$job"
show sstat -n -j "$job"
