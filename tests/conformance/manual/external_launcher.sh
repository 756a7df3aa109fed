# `--external-launcher` runs one task on each of its nodes, whatever the counts of tasks.
# since: after 22.05
for options in '' -n3 -N1 '-N1 -n2' --ntasks-per-node=2 '-w n2' '-N1 -w n2' '-N2 -n2 -c9 --mem=99G'; do
  echo "$options: $(salloc -Q -w n1,n2 -n4 srun $options --external-launcher printenv SLURMD_NODENAME | sort | xargs)"
done
