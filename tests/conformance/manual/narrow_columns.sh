# What squeue and sinfo cut in a column that is too narrow, and what they let overflow.
# since: after 22.05
job=$(submit -w 'n[1-2]' -t 20 --time-min=10 --wrap 'sleep 600'); await "$job" RUNNING
squeue -j "$job" -o '%.3R|%3R|%.3N|%.3n|%3k|%6k|%.3Y|%.3k|'
squeue -j "$job" -O 'MinTime:.2|'
sinfo -p debug,long -n n1 -o '%3P|%.3P|%.3N|%3G|'
sinfo -p debug -n n1 -o '%.3o' | head -1
show squeue -M other
