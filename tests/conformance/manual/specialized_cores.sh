# CoreSpecCount and CpuSpecList keep whole cores from jobs.
# profile: threads
# isolated
# since: after 22.05
# one host: it edits the slurm.conf that the daemons read
sed -i -e '/^NodeName=n1 /s/$/ CoreSpecCount=3/' -e '/^NodeName=n2 /s/$/ CpuSpecList=0,5 MemSpecLimit=100/' "$SLURM_CONF"
scontrol reconfigure
is_specialized() { scontrol show node "$1" | grep -q CPUSpecList; }
for node in n1 n2; do
  eventually is_specialized $node
  scontrol show node $node | grep -oE 'CPUEfctv=.*CPUTot=\w+|CoreSpec.*|CfgTRES.*'
  job=$(submit -w $node --exclusive --wrap 'sleep 600'); await "$job" RUNNING
  scontrol -d show job "$job" | grep -oE 'AllocTRES=\S+|CPU_IDs=\S+'
  sinfo -h -p debug -n $node -o '%c %C %T'
  scancel "$job"
done
scontrol show partition long | grep -oE 'TotalCPUs=\w+|TRES=cpu=\w+'
show sbatch -w n1 -N1 -n3 --wrap true
