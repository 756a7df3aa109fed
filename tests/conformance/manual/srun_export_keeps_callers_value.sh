# Under srun's --export=ALL,NAME=VALUE the caller's own NAME wins, so a script can change what sbatch has set.
job=$(submit --export=ALL,FRUIT=plum -o result --wrap 'echo $FRUIT; FRUIT=pear srun printenv FRUIT')
finish "$job"; cat result
