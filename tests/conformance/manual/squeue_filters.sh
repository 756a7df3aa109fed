# squeue's filters, and which jobs a user is shown unasked.
# since: after 22.05
# set: PartitionName=bobs Nodes=n1 AllowGroups=kit_bob
# set: PartitionName=crowd Nodes=n2 OverSubscribe=FORCE:2
running=$(submit -J Trainer --wrap 'sleep 600'); await "$running" RUNNING
paused=$(submit -J paused --wrap 'sleep 600'); await "$paused" RUNNING; scontrol suspend "$paused"
as kit_bob sbatch -Q -J private -p bobs --hold --wrap true
sbatch -Q -J crowded -p crowd --hold --wrap true
list() { echo "== $*"; show squeue -h -S i -o %j "$@" 2>&1 | grep .; }
list -n trainer
list --running-under=1-0
list --running-over=0
list --running-under=soon
list -w 'n[1-'
list -t soon
list -t expediting
list --only-job-state -u root
list --only-job-state -j 719999
list -n crowded,Trainer -o '%j %h'
list -t S -o '%j %Q'
list --steps=
list --steps=x
list --steps --start -j "$running"
echo "by its SLUID: $(squeue -h -o %j -j "$(squeue -h -j "$running" -o %s)")"
for user in kit_ann kit_bob; do echo "$user: $(as "$user" squeue -h -n private -o %j)"; done
echo "kit_ann, asking for all: $(as kit_ann squeue -a -h -n private -o %j)"
