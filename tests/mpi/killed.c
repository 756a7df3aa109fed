/* Rank 0 lists the shared memory that it has mapped, and then every rank is killed. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && system("grep -o '/dev/shm/.*' /proc/$PPID/maps") == -1) return 1;
    MPI_Barrier(MPI_COMM_WORLD);
    return raise(SIGKILL);
}
