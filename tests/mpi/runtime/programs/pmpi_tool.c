/* A profiling tool for LD_PRELOAD, which needs no mpi.h. Handles travel as words. */
#include <stdint.h>
#include <stdio.h>

int PMPI_Finalize(void);
int PMPI_Abort(uintptr_t comm, int status);

static void note(const char *call)
{
    printf("the tool saw %s\n", call);
    fflush(stdout);
}

int MPI_Finalize(void)
{
    note("MPI_Finalize");
    return PMPI_Finalize();
}

int MPI_Abort(uintptr_t comm, int status)
{
    note("MPI_Abort");
    return PMPI_Abort(comm, status);
}
