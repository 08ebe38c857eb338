"""The collectives by name, and the three forms in which one on buffers can be made."""

from mpi4py import MPI

REDUCTIONS = ("Reduce", "Allreduce", "Scan", "Exscan", "Reduce_scatter_block", "Reduce_scatter")
MOVES = ("Bcast", "Gather", "Gatherv", "Scatter", "Scatterv", "Allgather", "Allgatherv")
EXCHANGES = ("Alltoall", "Alltoallv", "Alltoallw")
WITH_NEIGHBOURS = tuple(f"Neighbor_{name.lower()}" for name in ("Allgather", "Allgatherv", *EXCHANGES))
ON_BUFFERS = ("Barrier", *MOVES, *EXCHANGES, *REDUCTIONS, *WITH_NEIGHBOURS)
ON_OBJECTS = (
    *("barrier", "bcast", "gather", "scatter", "allgather", "alltoall", "reduce", "allreduce"),
    *("scan", "exscan", "neighbor_allgather", "neighbor_alltoall"),
)
FORMS = ("blocking", "nonblocking", "persistent")


def method_name(name, form):
    return {"blocking": name, "nonblocking": f"I{name.lower()}", "persistent": f"{name}_init"}[form]


def begin(comm, name, form, *arguments):
    """The active request, unless the call is blocking."""
    request = getattr(comm, method_name(name, form))(*arguments)
    if form == "persistent":
        request.Start()
    return request


def carry_out(comm, name, form, *arguments):
    if request := begin(comm, name, form, *arguments):
        try:
            request.Wait()
        finally:
            request.free()


def plain_arguments(comm, name, source, target, root=0, op=MPI.SUM):
    """For blocks as long as a row of these tables, which have a row for each rank and for each neighbour."""
    blocks = comm.indegree if name in WITH_NEIGHBOURS else comm.size
    kind, count = name.removeprefix("Neighbor_").capitalize(), source.shape[1]
    gives_many = kind.startswith(("Scatter", "Alltoall", "Reduce_scatter"))
    takes_many = kind.startswith(("Gather", "Allgather", "Alltoall"))
    buffers = [source[: blocks if gives_many else 1], target[: blocks if takes_many else 1]]
    if kind == "Alltoallw":
        places = range(0, blocks * count * source.itemsize, count * source.itemsize)
        datatypes = [MPI.Datatype.fromcode(source.dtype.char)] * blocks
        return [[table, [count] * blocks, places, datatypes] for table in buffers]
    if kind in ("Barrier", "Bcast"):
        return [] if kind == "Barrier" else [buffers[comm.rank != root], root]
    rest = [[count] * blocks] * (kind == "Reduce_scatter") + [op] * (kind in REDUCTIONS)
    return buffers + rest + [root] * (kind == "Reduce" or kind.startswith(("Gather", "Scatter")))


def object_arguments(comm, name, part):
    if name.endswith(("scatter", "alltoall")):
        return [[part] * (comm.outdegree if name.startswith("neighbor") else comm.size)]
    return [] if name == "barrier" else [part]
