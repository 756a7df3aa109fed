# ~/.slurm/defaults gives options that any other source overrides, by command and by cluster.
# needs: root
# one host: the file is in the home folder of a user of this host
cp "$SLURM_CONF" .; echo CliFilterPlugins=user_defaults >> slurm.conf; export SLURM_CONF=$PWD/slurm.conf
chmod a+rwx .; mkdir -p ~kit_bob/.slurm; trap 'rm -r ~kit_bob/.slurm' EXIT
cat > ~kit_bob/.slurm/defaults <<'END'
# mine
  time = 7
contiguous=
label=
sbatch:*:comment=a#b
srun:*:job-name=quick
*:kit:mem=30
*:other:mem=40
kit:nice=4
END
job=$(as kit_bob sbatch --parsable -H --wrap true); fields "$job" TimeLimit Contiguous Comment JobName MinMemoryNode Nice
job=$(as kit_bob sbatch --parsable -H -t 9 --mem=50 --wrap true); fields "$job" TimeLimit MinMemoryNode
job=$(submit -H --wrap true); fields "$job" TimeLimit
as kit_bob srun printenv SLURM_JOB_NAME
as kit_bob salloc -Q srun printenv SLURM_JOB_NAME
printf 'time=soon\nsqueue:*:time=1\n' > ~kit_bob/.slurm/defaults
as kit_bob salloc -Q echo granted 2>&1 | unhinted | sort
