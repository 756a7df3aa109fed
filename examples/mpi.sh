#!/bin/bash
# An MPI program on four ranks: `sbatch mpi.sh`, or `sbatch --nodes=2 mpi.sh` to spread them. A plain srun starts it,
# whether it is built on MPICH or on Open MPI.
#SBATCH --job-name=mpi
#SBATCH --output=mpi-%j.out
#SBATCH --ntasks=4
#SBATCH --time=10
set -e

cat > "pi-$SLURM_JOB_ID.c" << 'END'
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, slices = 1000000;
    double part = 0, pi;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int slice = rank; slice < slices; slice += size) {
        double x = (slice + 0.5) / slices;
        part += 4 / (1 + x * x) / slices;
    }
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks make pi %.6f\n", size, pi);
    return MPI_Finalize();
}
END
trap 'rm -f "pi-$SLURM_JOB_ID"{,.c}' EXIT
"${MPICC:-mpicc}" -O2 -o "pi-$SLURM_JOB_ID" "pi-$SLURM_JOB_ID.c"
srun "./pi-$SLURM_JOB_ID"
