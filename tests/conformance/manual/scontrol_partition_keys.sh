# profile: threads
# since: after 22.05
# scontrol's keys for a partition: their values, their abbreviations and their error lines.
scontrol create PartitionName=odd Nodes=n[1-2]
keys() { scontrol -o show partition odd | grep -oE "\b($1)=\S+" | paste -sd' '; }
keys MinNodes
for change in Hidden=perhaps Hidden= State=x OverSubscribe=x Exclusive=x GraceTime=x MaxTime=x PreemptMode=x \
  Hidden DenyQos=typo AllowQos=typo JobDefaults=x TRESBillingWeights=x; do
  show scontrol update PartitionName=odd $change
done
scontrol update PartitionName=odd Hid=y st=dr OverS=f maxc=6; keys 'Hidden|State|OverSubscribe|MaxCPUsPerNode'
scontrol update PartitionName=odd State=UP OverSubscribe=NO MaxCPUsPerNode=UNLIMITED
for mode in node user none; do
  scontrol update PartitionName=odd Exclusive=$mode; keys 'Exclusive|OverSubscribe'
done
for defaults in DefCpuPerGPU=2,DefMemPerGPU=300 DefMemPerGPU=200 ''; do
  scontrol update PartitionName=odd JobDefaults=$defaults; keys JobDefaults
done

scontrol update PartitionName=odd MaxCPUsPerSocket=2; keys MaxCPUsPerSocket
job=$(submit -p odd -N1 -n4 --wrap 'sleep 600'); await "$job" RUNNING
scontrol -d show job "$job" | grep -oE 'CPU_IDs=\S+'
scancel "$job"; finish "$job"
show scontrol delete odd
scontrol delete PartitionName=odd
