/* The compiled part of a mixed program. Communicators and requests come as Fortran's integers. */

#include <mpi.h>
#include <stddef.h>
#include <unistd.h>

int start_mpi(void)
{
    int provided, rank;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int end_mpi(void) { return MPI_Finalize(); }

int send_int(int comm, int value, int dest, int tag)
{
    return MPI_Send(&value, 1, MPI_INT, dest, tag, MPI_Comm_f2c(comm));
}

int receive_int(int comm, int source, int tag)
{
    int value = 0;
    MPI_Recv(&value, 1, MPI_INT, source, tag, MPI_Comm_f2c(comm), MPI_STATUS_IGNORE);
    return value;
}

int total(int comm, int value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_Comm_f2c(comm));
    return value;
}

int world_total(int value) { return total(MPI_Comm_c2f(MPI_COMM_WORLD), value); }

int broadcast(int comm, int value, int root)
{
    MPI_Bcast(&value, 1, MPI_INT, root, MPI_Comm_f2c(comm));
    return value;
}

int duplicate(int comm)
{
    MPI_Comm child;
    MPI_Comm_dup(MPI_Comm_f2c(comm), &child);
    return MPI_Comm_c2f(child);
}

int start_at(MPI_Request *request) { return MPI_Start(request); }

int start_and_wait(int number)
{
    MPI_Request request = MPI_Request_f2c(number);
    return MPI_Start(&request) || MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Nearly all of its time is spent inside MPI, in calls that look alike. */
int converse(int comm, int rank, int seconds)
{
    double end = MPI_Wtime() + seconds;
    int goes_on = 1, laps = 0;
    for (; goes_on; laps++) {
        if (rank == 0)
            send_int(comm, goes_on = MPI_Wtime() < end, 1, 1);
        int answer = receive_int(comm, 1 - rank, 1);
        if (rank == 1)
            send_int(comm, goes_on = answer, 0, 1);
    }
    return laps;
}

/* Nonzero if a signal has cut it short. */
int rest(int seconds) { return sleep(seconds); }
