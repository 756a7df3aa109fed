# jobcomp/filetxt writes a line for each job that ends.
# isolated
# since: after 22.05
# set: JobCompType=jobcomp/filetxt
# set: JobCompLoc={root}/log/completions
# one host: it reads a file of the controller's
log=$KIT_ROOT/log/completions
sbatch -W -Q -J 'a b' -t5 -n3 -p gpu -w n3 --gres=gpu:1 --wckey=w --wrap 'srun -Q -n1 bash -c "exit 4"; exit 3'
sbatch -W -Q -a 4 -w 'n[1-2]' --wrap true
scancel "$(submit -H --wrap true)"
eventually prints 3 eval "wc -l < $log"
sed 's/ $/|/' "$log"
sacct -c 2> /dev/null | head -2
sacct -c -l 2> /dev/null | head -2
sacct -c -nP -o NNodes,Partition 2> /dev/null | wc -l
