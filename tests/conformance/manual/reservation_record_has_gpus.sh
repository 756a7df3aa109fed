# isolated
# since: after 22.05
# A reservation's record has the GPUs that it names, and no license that is not tracked.
scontrol create reservation=gpus start=now duration=5 users=root TRES=gres/gpu=1 nodes=n3
scontrol create reservation=plain start=now duration=5 users=root nodes=n4 licenses=solver
eventually prints $'gpus\nplain' sacctmgr -nP show reservation format=Name
sacctmgr -nP show reservation format=Name,TRES | sort
