# srun says that it cannot write the output, where Slurm's is silent. The tasks run to their end all the same.
srun -o /dev/full sh -c 'echo lost; until [ -e go ]; do sleep 0.1; done; touch finished' 2>said & srun=$!
eventually test -s said; touch go
show wait $srun
cat said; ls finished
