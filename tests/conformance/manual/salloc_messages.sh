# What salloc says about its nodes, a command that is missing, and an --immediate that cannot be met.
# since: after 22.05
# isolated
try() { salloc "$@" 2>&1 | unhinted | grep -v revoked | sed -E 's/(allocation|job) [0-9]+/\1 N/'; echo "[exit ${PIPESTATUS[0]}]"; }
try -w n2 true
try -w n2 no-such-command
try --hold --immediate true
try --begin=now+1hour --immediate true
try --begin=now+1hour --immediate=2 true
try -N9 --immediate true
