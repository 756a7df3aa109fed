# isolated
# set: RebootProgram=/bin/true
# since: after 22.05
# A reboot that waits for a job: what the node shows, and how it is withdrawn.
job=$(submit -w n1 --wrap 'sleep 600'); await "$job" RUNNING
state() { scontrol -o show node n1 | grep -oE '\b(Next)?State=\S+' | paste -sd' '; }
scontrol reboot ASAP n1; state
scontrol cancel_reboot n1; state
scontrol reboot nextstate=resume n1; state
show scontrol update NodeName=n1 State=RESUME; state
show scontrol update NodeName=n1 State=FUTURE
scancel "$job"
