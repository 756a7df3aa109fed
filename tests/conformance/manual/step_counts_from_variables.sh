# Inside a job, srun takes the job's counts of tasks and nodes as if they had been typed.
# since: after 22.05
cat > inner.sh <<'EOF'
for options in "$@"; do
  echo "$options:" $(srun $options sh -c '[ $SLURM_PROCID != 0 ] || echo $SLURM_STEP_TASKS_PER_NODE' 2>&1 | grep -v hint:)
done
EOF
echo "== six tasks"
salloc -Q -N3 -n6 --exclusive bash inner.sh -N1 -n2 '-w n2' --ntasks-per-node=1 '-N1 --ntasks-per-node=3' '-n4 -m block,pack'
echo "== two on each node"
salloc -Q -N3 --ntasks-per-node=2 --exclusive bash inner.sh -N2 '-N1 -n3'
echo "== two CPUs for each"
salloc -Q -N2 -c2 --exclusive bash inner.sh -N2 -c4
