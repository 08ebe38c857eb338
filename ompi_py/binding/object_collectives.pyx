"""mpi4py's collectives that move objects. As there, every result is a copy, also of a rank's own object.

A rank that cannot pickle its part has still made the call, so that its next is not taken for this one.
"""

from ompi_py.binding.collective_args cimport address_neighbors, check_root, neighbors_of, swap_cartesian_pairs
from ompi_py.binding.collective_calls cimport barrier as run_barrier, consider_segment, serves
from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport BLOCKING, ON_OBJECTS, Call, Operation, Side, describe_call
from ompi_py.coll.coll cimport Collectives
from ompi_py.datatype.block cimport Block
from ompi_py.datatype.pickling cimport dumps
from ompi_py.datatype.unpickling cimport load_block
from ompi_py.datatype.vector cimport Vector, new_vector
from ompi_py.runtime.orphans cimport settle_orphans
from ompi_py.system.caller cimport OK, Caller, Outcome, python_caller, retake_gil


cdef enum:
    NOBODY = -1


cdef int refuse(Communicator comm) except -1:
    with comm.turn:
        return comm.refuse_collective()


cdef Vector pickle_of(obj, int count):
    """For so many peers."""
    cdef Vector vector = new_vector(max(count, 1))
    cdef Block* first = vector.blocks
    cdef int index
    vector.owner, vector.count, vector.owns_pieces = dumps(obj, True, first), count, True
    for index in range(1, count):
        first[index].data, first[index].size, first[index].contents = first.data, first.size, first.contents
    return vector


cdef Vector pickle_part(Communicator comm, obj, int count):
    try:
        return pickle_of(obj, count)
    except BaseException:
        refuse(comm)
        raise


cdef Vector pickle_each(Communicator comm, objects, int count):
    cdef Vector vector = new_vector(count)
    cdef int index
    try:
        items = [None] * count if objects is None else list(objects)
        if len(items) != count:
            raise ValueError(f"expecting {count} items, got {len(items)}")
        vector.owner = [dumps(items[index], True, &vector.blocks[index]) for index in range(count)]
    except BaseException:
        refuse(comm)
        raise
    return vector


cdef Vector room_for(int count):
    cdef Vector vector = new_vector(count)
    vector.owns_pieces = True
    return vector


cdef Vector room_for_root(int root):
    cdef Vector vector = room_for(1)
    vector.blocks[0].peer = root
    return vector


cdef inline Vector room_for_others(Communicator comm):
    cdef Vector vector = room_for(comm.size)
    vector.blocks[comm.rank].peer = NOBODY
    return vector


cdef list load_all(Vector received, int rank, Block* own):
    cdef int index
    return [load_block(own if index == rank else &received.blocks[index]) for index in range(received.count)]


cdef int run(
    Communicator comm, str name, Operation operation, int root, Vector sent, Vector received
) except -1:
    cdef Collectives collectives = comm.collectives
    cdef Caller caller = python_caller()
    cdef Outcome outcome
    cdef Call call
    describe_call(&call, operation, ON_OBJECTS, root)
    if sent is not None:
        call.sent = Side(NULL, 0, sent.blocks, sent.count)
    if received is not None:
        call.received = Side(NULL, 0, received.blocks, received.count)
    with comm.turn:
        if comm.wants_segment:
            consider_segment(comm, name, &call)
        outcome = collectives.run(&caller, &call)
        retake_gil(&caller)
        if outcome != OK:
            comm.raise_outcome(name, outcome, (sent, received))
    return settle_orphans()


def barrier(Communicator comm):
    return run_barrier(comm, "barrier", BLOCKING)  # The ranks may spell it either way.


def bcast(Communicator comm, obj, int root=0):
    if not serves(comm):
        return NotImplemented
    check_root(comm, "bcast", root)
    cdef bint sends = comm.rank == root
    cdef Vector part = pickle_part(comm, obj, 1) if sends else room_for_root(root)
    run(comm, "bcast", kinds.BROADCAST, root, part if sends else None, None if sends else part)
    return load_block(part.blocks)


cdef list gather_objects(Communicator comm, str name, sendobj, int root):
    cdef Vector sent = pickle_part(comm, sendobj, 1)
    cdef Vector received = room_for_others(comm) if comm.rank == root else None
    sent.blocks[0].peer = root
    run(comm, name, kinds.GATHER, root, sent, received)
    return None if received is None else load_all(received, root, sent.blocks)


def gather(Communicator comm, sendobj, int root=0):
    if not serves(comm):
        return NotImplemented
    check_root(comm, "gather", root)
    return gather_objects(comm, "gather", sendobj, root)


def scatter(Communicator comm, sendobj, int root=0):
    if not serves(comm):
        return NotImplemented
    check_root(comm, "scatter", root)
    cdef bint sends = comm.rank == root
    cdef Vector parts = pickle_each(comm, sendobj, comm.size) if sends else room_for_root(root)
    run(comm, "scatter", kinds.SCATTER, root, parts if sends else None, None if sends else parts)
    return load_block(&parts.blocks[root if sends else 0])


cdef list allgather_objects(Communicator comm, str name, sendobj):
    cdef Vector sent = pickle_part(comm, sendobj, 1), received = room_for_others(comm)
    run(comm, name, kinds.ALLGATHER, 0, sent, received)
    return load_all(received, comm.rank, sent.blocks)


def allgather(Communicator comm, sendobj):
    return allgather_objects(comm, "allgather", sendobj) if serves(comm) else NotImplemented


def alltoall(Communicator comm, sendobj):
    if not serves(comm):
        return NotImplemented
    cdef Vector sent = pickle_each(comm, sendobj, comm.size), received = room_for_others(comm)
    run(comm, "alltoall", kinds.ALLTOALL, 0, sent, received)
    return load_all(received, comm.rank, &sent.blocks[comm.rank])


cdef object among_neighbors(Communicator comm, str name, Operation operation, sendobj):
    if not serves(comm):
        return NotImplemented
    sources, destinations, _ = neighbors_of(comm, name)
    cdef Vector received = room_for(len(sources))
    cdef Vector sent = (
        pickle_part(comm, sendobj, len(destinations)) if operation == kinds.NEIGHBOR_ALLGATHER
        else pickle_each(comm, sendobj, len(destinations))
    )
    address_neighbors(comm, sent, received)
    run(comm, name, operation, 0, sent, received)
    swap_cartesian_pairs(comm, received)
    return load_all(received, NOBODY, NULL)


def neighbor_allgather(Communicator comm, sendobj):
    return among_neighbors(comm, "neighbor_allgather", kinds.NEIGHBOR_ALLGATHER, sendobj)


def neighbor_alltoall(Communicator comm, sendobj):
    return among_neighbors(comm, "neighbor_alltoall", kinds.NEIGHBOR_ALLTOALL, sendobj)
