# Steps on fewer nodes than their job take its nodes in turn, and first those where no step runs.
# since: after 22.05
cat > steps.sh <<'EOF'
for options in "$@"; do
  echo "$options:" $(srun -Q $options printenv SLURM_STEP_NODELIST 2>/dev/null | sort -u)
done
EOF
echo "== one after another"
salloc -Q -N4 bash steps.sh -N1 -N4 -N1 -N3 -N2 -N1
echo "== named nodes take no turn"
salloc -Q -N4 bash steps.sh '-N1 -w n3' -N1 '-N2 -w n1' -N1 '-N1 -x n1' -N1
echo "== after --relative"
salloc -Q -N4 bash steps.sh '-N1 -r2' -N1 -N1
echo "== beside a running step"
cat > beside.sh <<'EOF'
srun -N1 -n1 --overlap sh -c 'touch started; until [ -e done ]; do sleep 0.1; done' &
until [ -e started ]; do sleep 0.1; done
bash steps.sh '-N1 -n1 --overlap' '-N1 -n1 --overlap' '-N1 -n1 --overlap'
touch done
wait
EOF
salloc -Q -N3 --ntasks-per-node=2 bash beside.sh
