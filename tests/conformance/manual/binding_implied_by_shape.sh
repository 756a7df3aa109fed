# srun's own -B and --ntasks-per-socket imply a binding. Those of the job around it do not.
# since: after 22.05
# profile: real
cat > allowed.sh <<'EOF'
grep Cpus_allowed_list /proc/self/status | cut -f2
EOF
for options in -B1 -B1:1 --sockets-per-node=1 --ntasks-per-socket=2; do
  echo "srun $options:" $(srun -n2 $options sh allowed.sh | sort)
  echo "salloc $options:" $(salloc -Q -n2 $options srun sh allowed.sh | sort)
done
