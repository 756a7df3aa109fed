# since: after 22.05
# What scontrol says when some of an array's tasks refuse a change: a line for each cause, which names its tasks.
array=$(submit -H -a 1-6 --wrap 'sleep 600')
for id in "$array" "${array}_3" "${array}_[2,4]"; do
  show scontrol update JobId="$id" Partition=nope
  show scontrol requeue "$id"
  show as kit_ann scontrol release "$id"
done
show scontrol hold "${array}_9"
scontrol release "${array}_1" "${array}_2"
await "${array}_1" RUNNING; await "${array}_2" RUNNING
show scontrol resume "$array"
show scontrol resume "${array}_[2-3]"
show as kit_ann scontrol hold "$array"
echo "The tasks that wait are changed, and those that run are named."
show scontrol update JobId="$array" Partition=long
squeue -h -r -j "$array" -o '%K %P' | sort
scancel "$array"; finish "$array"
show scontrol hold "$array"
