# profile: threads
# since: after 22.05
# What scontrol makes of a waiting job's keys, and how it words a value that is wrong.
job=$(submit -H -e err -o out --wrap true)
for change in Comment foo=1 Comment+=a Contiguous=x CPUsPerTask=x MinMemoryNode=x TimeLimit=x MailType=x \
  StartTime=x Deadline=2020-01-01 Nice=2147483646 SiteFactor=-2147483646 pr=x EndTime=now+300; do
  show scontrol update JobId="$job" "$change"
done
scontrol update JobId="$job" ReqCores=2 ReqSockets=2 ReqThreads=1
fields "$job" ReqB:S:C:T Socks/Node
scontrol update JobId="$job" OverSubscribe=no StdErr=
fields "$job" Exclusive
scontrol update JobId="$job" TresPerJob=gres/gpu:1
fields "$job" TresPerJob
show scontrol top "$job"
show scontrol notify "$job" hello
show scontrol update JobName=wrap UserID=nonesuch Comment=a
scancel "$job"

job=$(submit --wrap 'sleep 600'); await "$job" RUNNING
fields "$job" StdErr
for change in Partition=debug WCKey=a ResetAccrueTime; do
  show scontrol update JobId="$job" $change
done
scontrol hold "$job"; fields "$job" JobState Reason; scontrol release "$job"
scontrol suspend "$job"; show scontrol suspend "$job"; fields "$job" Priority
scontrol resume "$job"; fields "$job" SuspendTime | tr -d 0-9
scontrol -Q update JobId="$job" Partition=long || echo refused
scontrol suspend "$job"
# A suspended job comes back held.
scontrol requeue "$job"; await_reason "$job" JobHeldAdmin
scancel "$job"; finish "$job"
for verb in hold suspend top; do show scontrol $verb "$job"; done
