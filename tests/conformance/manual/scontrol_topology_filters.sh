# since: after 22.05
# isolated
# `scontrol show topology` on a flat network, and its filters on a tree of three levels.
show scontrol show topology
cat >"${SLURM_CONF%/*}/topology.conf" <<END
SwitchName=top Switches=mid,s2 LinkSpeed=7
SwitchName=s0 Nodes=n[1,2] LinkSpeed=100
SwitchName=s1 Nodes=n3
SwitchName=s2 Nodes=n4,n3
SwitchName=mid Switches=s[0-1]
END
echo TopologyPlugin=topology/tree >>"$SLURM_CONF"
scontrol reconfigure
eventually prints idle sinfo -h -o %T
for words in default nope switch=s0 unit=mid block=s0 switch=nope node=n3 node=n1,n4 node=zz \
  "switch=s0 node=n4" "default node=n4" "switch=mid node=n1"; do
  echo "-- $words"
  read -ra arguments <<<"$words"
  show scontrol show topology "${arguments[@]}"
done
SLURM_TOPO_LEN=30 scontrol show topology
