/* The C rank of a coupled job. It sends one number to world rank 1, and gets an answer. */

#include <mpi.h>
#include <stddef.h>

int main(void)
{
    MPI_Comm own;
    int value = 42, provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &own);
    MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return value != 84;
}
