/* The loop of the latency benchmark in C, for an MPI that is already started. */

#include <mpi.h>

void ping_pong(char *message, long size, long rank, long iterations)
{
    while (iterations--) {
        if (rank == 0)
            MPI_Send(message, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(message, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(message, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}
