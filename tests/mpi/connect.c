/* connect server|client: two steps find each other by a published name, join, and count all their ranks. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, one = 1, total, is_server = !strcmp(argv[1], "server");
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other, all;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && is_server) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("harbour", MPI_INFO_NULL, port);
    } else if (rank == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        while (MPI_Lookup_name("harbour", MPI_INFO_NULL, port) != MPI_SUCCESS)
            usleep(20000);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    }
    (is_server ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    MPI_Intercomm_merge(other, is_server, &all);
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, all);
    if (rank == 0)
        printf("%s: %d ranks\n", argv[1], total);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
