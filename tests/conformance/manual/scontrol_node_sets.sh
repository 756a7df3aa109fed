# since: after 22.05
# isolated
# set: RebootProgram=/bin/true
# set: NodeSet=amds Feature=amd
# set: PartitionName=mixed Nodes=amds,n1
# set: PartitionName=every Nodes=ALL
# A partition shows the node sets that it was written with. A FUTURE node needs --future, and a reboot has a reason.
nodes_of() { scontrol -o show partition "$1" | grep -oE ' Node(Set)?s=\S+' | paste -sd ''; }
for name in mixed every debug; do nodes_of "$name"; done
scontrol create PartitionName=made Nodes=amds; nodes_of made
scontrol update PartitionName=made AllowGroups=root; nodes_of made
scontrol update PartitionName=made Nodes+=n1; nodes_of made

scontrol update NodeName=n4 State=FUTURE
show scontrol show node n4
scontrol --future show node n4 | grep -o 'NodeName=n4'

job=$(submit -w n1 --wrap 'sleep 600'); await "$job" RUNNING
show scontrol update JobId="$job" NumNodes=ALL
fields "$job" NodeList
scontrol reboot n1
scontrol show node n1 | grep -o 'Reason=[a-z ]*'
scontrol cancel_reboot n1
scontrol show node n1 | grep -c Reason=
scancel "$job"
