# CR_Pack_Nodes puts a step's tasks on as few nodes as hold them, within its own job's --ntasks-per-node.
# since: after 22.05
# profile: threads
# set: SelectTypeParameters=CR_Core_Memory,CR_Pack_Nodes
cat > layout.sh <<'EOF'
[ $SLURM_PROCID != 0 ] || echo $SLURM_STEP_NODELIST $SLURM_STEP_TASKS_PER_NODE $SLURM_DISTRIBUTION
EOF
for options in -n2 '-N2 -n4' '-n10' '-n4 -m block,nopack' '-n4 -m cyclic'; do
  echo "$options:" $(salloc -Q -n16 srun $options sh layout.sh 2>&1)
done
for options in '-N2 --ntasks-per-node=3' '-N2 -n2' '-N2 -n6 --exclusive'; do
  echo "alone, $options:" $(srun --mem=1G $options sh layout.sh 2>&1)
done
