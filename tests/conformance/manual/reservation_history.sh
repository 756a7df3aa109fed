# A reservation that has been in force stays on record, anew for each change. One that never began does not.
# isolated
# since: after 22.05
records() { sacctmgr -nP show reservation format=ID,Name,NodeNames,TRES,Flags,Associations "$@" | sort; }
ask() { echo "== $*"; records "$@"; }
{
  scontrol create reservation=course Users=root StartTime=now Duration=10 Nodes=n2
  scontrol create reservation=repair Accounts=root StartTime=now+2hours Duration=10 Nodes=n1 Flags=maint,daily
  scontrol create reservation=dropped Users=root StartTime=now+5hours Duration=10 Nodes=n3
  sleep 1
  scontrol update reservation=course Nodes='n[2-3]'
  sleep 1
  scontrol delete reservation=dropped
  scontrol delete reservation=course
} > /dev/null
eventually prints 3 eval 'records | wc -l'
ask
ask names=repair
ask id=1
ask end=now+1hour
ask nodes=n3 clusters=kit
sacctmgr show reservation names=none
sacctmgr show reservation names=none format=Associations,Flags,ID,Name,NodeNames,TRES
sacctmgr -i rollup now-1hour now+1hour &> /dev/null
period=(start=now-1hour end=now+1hour)
sreport -P reservation utilization "${period[@]}" format=Name,Nodes,ReservationId,Associations,Flags,TresCount,TresName,Allocated | tail -n +3
sreport reservation utilization "${period[@]}" names=none | tail -n +3
sreport -t secper reservation utilization "${period[@]}" none | tail -n +3
