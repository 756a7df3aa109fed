# sacctmgr show event: the cluster's size, each outage of a node, and the conditions that choose among them.
# isolated
# since: after 22.05
events() { sacctmgr -nP show event format=NodeName,State,StateRaw,Reason,User "$@" | sort; }
ask() { echo "== $*"; events "$@"; }
scontrol update NodeName=n2 State=DRAIN Reason='fan two'
scontrol update NodeName=n3 State=FAIL Reason=disk
scontrol update NodeName=n4 State=DOWN Reason=power
eventually prints 4 eval 'events | wc -l'
sleep 1
scontrol update NodeName=n2 State=RESUME
eventually prints "" events states=drain
ask
ask cluster
ask condflags=open
ask event=node nodes='n[3-4]'
ask states=drain
ask states=drain start=now-1day
ask states=down,fail
ask reason=FAN,power
ask node user=root all_time
ask user=kit_ann
ask end=now-2days
ask clusters=elsewhere
sacctmgr -P show event nodes=n3 format=Cluster,Event,EventRaw,ClusterNodes,TRES,CPUCount,End
sacctmgr -P show event cluster format=Event,EventRaw,ClusterNodes,CPUCount,End
sacctmgr show event user=kit_ann
sacctmgr show event user=kit_ann format=ClusterNodes,Duration,Event,EventRaw,StateRaw,TRES,CPUCount
for words in event=zz condflags=zz user=no_such_user foo=1 format=zz; do show sacctmgr show event $words; done
