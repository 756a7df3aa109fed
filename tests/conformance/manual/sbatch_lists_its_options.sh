# sbatch -v lists the options in force in order of name, each in its plain form, also those of #PBS lines.
# since: after 22.05
list() { sbatch -v --hold "$@" 2>&1 | sed -n '/: defined options/,/end of defined options/p'; }
list --time=90 --mem=2048 --parsable --mail-type=end,begin --gres=gpu:1 --nice --wrap true
printf '#!/bin/sh\n#PBS -l nodes=2:ppn=3,mem=2048mb\n' >job.sh
list job.sh
