"""Calls and their faults, in words."""

from libc.stdint cimport uint64_t

from ompi_py.coll cimport call as kinds
from ompi_py.coll.call cimport Fault, Signature, latest_fault, operation_in
from ompi_py.datatype.contents cimport describe_difference

from ompi_py.coll.call import Operation
from ompi_py.kernels.elements import ELEMENT_TYPES, OPERATOR_NAMES

CONSTRUCTORS = (
    "Dup", "Idup", "Split", "Split_type", "Create", "Create_cart", "Create_graph", "Create_dist_graph",
    "Create_dist_graph_adjacent", "Sub", "Create_intercomm", "Spawn", "Spawn_multiple", "Accept", "Connect",
    "Merge",
)
"""A constructor's signature has its place here for a root."""

# The blocking calls that OpenSHMEM has too, under other names. The rest go by the names of mpi4py's methods.
cdef dict IN_BOTH_PACKAGES = {
    <int>kinds.BARRIER: "a barrier",
    <int>kinds.BROADCAST: "a broadcast",
    <int>kinds.REDUCE: "a reduce",
    <int>kinds.ALLREDUCE: "an allreduce",
    <int>kinds.GATHER: "a gather",
    <int>kinds.SCATTER: "a scatter",
    <int>kinds.ALLGATHER: "an allgather",
    <int>kinds.ALLTOALL: "an alltoall",
    <int>kinds.EXSCAN: "an exclusive scan",
    <int>kinds.SCAN: "an inclusive scan",
}
cdef set REDUCTIONS = {
    kinds.REDUCE, kinds.ALLREDUCE, kinds.SCAN, kinds.EXSCAN, kinds.REDUCE_SCATTER, kinds.REDUCE_SCATTER_BLOCK
}
cdef dict SIZES = {
    **dict.fromkeys((kinds.BROADCAST, *REDUCTIONS, kinds.ALLGATHERV), " of {} bytes"),
    **dict.fromkeys((kinds.GATHER, kinds.SCATTER, kinds.ALLGATHER, kinds.ALLTOALL), " of {} bytes each"),
}
cdef dict ROOTS = {
    **dict.fromkeys((kinds.BROADCAST, kinds.SCATTER, kinds.SCATTERV), " from root {}"),
    **dict.fromkeys((kinds.REDUCE, kinds.GATHER, kinds.GATHERV), " to root {}"),
}


cdef inline int form_in(Signature signature) noexcept:
    return signature.purpose >> 6 & 3


def method_name(uint64_t purpose) -> str:
    cdef Signature signature = Signature(purpose, 0)
    if operation_in(signature) == kinds.CONSTRUCTOR:
        return CONSTRUCTORS[purpose >> 32]
    name = Operation(operation_in(signature)).name.lower().replace("broadcast", "bcast")
    return (name.capitalize(), f"I{name}", f"{name.capitalize()}_init", name)[form_in(signature)]


cdef dict unpack(Signature signature):
    """The reverse of `signature_of`."""
    return {
        "operation": method_name(signature.purpose),
        "root" if operation_in(signature) in ROOTS else "counts": signature.purpose >> 32,
        "operator": OPERATOR_NAMES.get(signature.purpose >> 8 & 15, "an operator of its own"),
        "type": ELEMENT_TYPES.get(signature.purpose >> 12 & 31, ["another type"])[0],
        "size": signature.size,
    }


cdef str describe(Signature signature):
    operation, fields = <int>operation_in(signature), unpack(signature)
    is_on_objects = form_in(signature) == kinds.ON_OBJECTS
    text = fields["operation"]
    if form_in(signature) == kinds.BLOCKING:
        text = IN_BOTH_PACKAGES.get(operation, text)
    if operation in REDUCTIONS:
        text += f" ({fields['operator']} of {'objects' if is_on_objects else fields['type']})"
    if not is_on_objects:
        text += SIZES.get(operation, "").format(signature.size)
    return text + ROOTS.get(operation, "").format(fields.get("root"))


def describe_fault() -> str:
    """For the fault that this thread has just had."""
    cdef Fault fault = latest_fault()
    peer, text = f"world rank {fault.peer}", "the ranks are not in the same collective"
    if fault.cause == kinds.TOO_LONG:
        return f"{peer} gave {fault.theirs.size} bytes, but recvbuf has {fault.ours.size} for them"
    if fault.cause == kinds.OTHER_CONTENTS:
        return describe_difference(fault.theirs.size, fault.ours.size, peer if fault.peer >= 0 else "a rank")
    if fault.cause == kinds.GAVE_UP:
        return (
            f"{peer} has raised in this call instead of giving its part, as when an object cannot be "
            "pickled, counts do not fit a buffer, or an operator raises"
        )
    if fault.cause == kinds.UNPAIRED_PART:
        return (
            f"{text}: this rank called {describe(fault.ours)}, and {peer} has gone on without sending or "
            "receiving a part of it. Their counts differ, or that rank made another call long ago, or raised"
        )
    if fault.cause != kinds.OTHER_CALL:
        text = "the ranks were not in the same collective in an earlier call, whose result is therefore wrong"
    if fault.cause == kinds.FORGOTTEN_CALL:
        return f"{text}; all need the same operation, root, operator, type and size"
    ours, theirs = unpack(fault.ours), unpack(fault.theirs)
    differences = [name for name in ours if ours[name] != theirs.get(name)]
    return (
        f"{text}: they differ in {'operation' if 'operation' in differences else ' and '.join(differences)}. "
        f"This rank called {describe(fault.ours)}, and {peer} called {describe(fault.theirs)}"
    )
