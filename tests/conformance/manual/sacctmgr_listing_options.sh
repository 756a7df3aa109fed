# sacctmgr's listing options, how its conditions combine, and the flag UsersAreCoords.
# isolated
# since: after 22.05
try() { echo "> $*"; sacctmgr -i "$@" 2>errors; local status=$?; unhinted errors; ((status == 0)) || echo "[exit $status]"; }
quietly() { sacctmgr -i "$@" >/dev/null; }
quietly add qos high,small
quietly add account sci Flags=UsersAreCoords QOS=high,normal MaxJobs=8
quietly add account phy Parent=sci QOS+=small QOS-=normal Description="Curie's lab"
quietly add user kit_ann Account=phy MaxJobs=3
quietly add user kit_bob Account=sci
try -P show assoc Account=phy WithRawQOS format=User,QOS,QOSRaw
try -P show assoc Account=phy WOPLimits format=User,ParentName,QOS,MaxJobs
try -P show assoc Account=phy wopi format=User,ParentName,ParentID,MaxJobs
try -P show assoc Account=phy WOLimits
try -P show account WithCoord format=Account,Flags,Description,Coordinators
try -P show account Flags=UsersAreCoords format=Account
try -P show account WithAssoc User=kit_bob format=Account,User
try -P show user WithAssoc Account=phy format=User,Account
try -P show user WithCoord
try -P show cluster format=Cluster,NodeCount,Federation,FedState,FedStateRaw,ID,Features,RPC
sacctmgr -P show cluster WOLimits | head -1
sacctmgr -P show cluster WithFed | head -1
try show federation
try show instance
try show tres cpu
for user in kit_ann kit_bob; do
  as $user sacctmgr -i modify user kit_ann where Account=phy set MaxJobs=2 >/dev/null 2>&1; echo "$user: exit $?"
done
quietly modify account sci set Flags=NoUsersAreCoords
try -P show account sci WithCoord format=Flags,Coordinators
quietly add account empty
quietly add account below Parent=empty
quietly add account top
quietly add account filled Parent=top
quietly add user daemon Account=filled
sacctmgr -P show problem | grep -v uid
try show account WithAssoc Tree empty,below format=Account,ParentName%0
