# sinfo's filters, alone and together, and the lines that nodes share.
# since: after 22.05
# isolated
job=$(submit -w n1 --wrap 'sleep 600'); await "$job" RUNNING
scontrol create reservation ReservationName=course Nodes=n2 Users=root StartTime=now Duration=60 >/dev/null
job=$(submit --reservation=course --wrap 'sleep 600'); await "$job" RUNNING
scontrol update NodeName=n3 State=DRAIN Reason=disk
list() { echo "== $*"; show sinfo -h "$@"; }
list -p debug -o '%t %N'
list -t alloc -o '%t %N'
list -t mi -o '%t %N'
list -t mix+~resv -o '%t %N'
list -t nothing
list -t '' -o '%R %D %t %O %e'
list -n '' -o '%R %D'
list -n 'n[1-'
list -p ''
list -R -o '%R %N'
list -R -t resv -o '%E %N'
list -R -N -o '%R %N'
list -p debug -S -E,N -o '%E %N'
list -p debug -S H,N -o '%N %E %H'
list -M kit -o '%V %N'
list -i 0
list -l -O Nodes
sinfo -n n1 -p debug -o %all | head -1
SINFO_ALL=1 SINFO_PARTITION=gpu list
SINFO_ALL=1 list -p gpu -o %R
