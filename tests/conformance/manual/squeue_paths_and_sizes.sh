# What squeue and sacct show of a job's files, memory and requests, also once it is cancelled.
# since: after 22.05
plain=$(submit --hold --wrap true)
named=$(submit --hold -p gpu --gpus=1 --mem-per-gpu=1G -q normal -o 'out-%j' -e err -i in --wrap true)
for expand in --local --expand-patterns; do
  squeue $expand -S i -j "$plain,$named" -O StdIn:'|',StdOut:'|',StdErr:
done
squeue -S i -j "$plain,$named" -O MinMemory:'|',SegmentSize:'|',ContainerID:'|',ContainerType:
squeue -h --noconvert -j "$named" -O MinMemory:
squeue -s -j "$plain" -o %all | cut -d'|' -f2-
scancel "$plain" "$named"; finish "$plain" "$named"
squeue -h -t all -j "$plain" -o '%T %r'
accounted "$plain" "$named"
sacct -P -j "$plain,$named" -o StdIn,StdOut,StdErr,QOSREQ,AllocCPUS,NCPUS,OverSubscribe,Flags
sacct -j 719999 -o DBIndex,Exclusive,Extra,FailedNode,OverSubscribe
