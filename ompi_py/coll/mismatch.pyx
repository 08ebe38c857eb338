"""Saying how two members' ideas of a collective differ."""

from ompi_py.coll cimport coll
from ompi_py.coll.coll cimport A_MESSAGE, EARLIER_CALL, FORGOTTEN_CALL, NO_DETAILS, Mismatch, Signature

from ompi_py.kernels.elements import ELEMENT_TYPES, OPERATOR_NAMES

cdef dict CALLS = {
    <int>coll.BARRIER: "a barrier",
    <int>coll.BROADCAST: "a broadcast of {size} bytes from root {root}",
    <int>coll.REDUCE: "a reduce ({operator} of {type}) of {size} bytes to root {root}",
    <int>coll.ALLREDUCE: "an allreduce ({operator} of {type}) of {size} bytes",
    <int>coll.GATHER: "a gather of {size} bytes each to root {root}",
    <int>coll.SCATTER: "a scatter of {size} bytes each from root {root}",
    <int>coll.ALLGATHER: "an allgather of {size} bytes each",
    <int>coll.ALLTOALL: "an alltoall of {size} bytes each",
    <int>coll.EXSCAN: "an exclusive scan ({operator} of {type}) of {size} bytes",
    <int>coll.SCAN: "an inclusive scan ({operator} of {type}) of {size} bytes",
}


cdef dict unpack(Signature signature):
    """The reverse of `purpose_of`."""
    return {
        "operation": CALLS.get(signature.purpose & 15, "another collective"),
        "root": signature.purpose >> 12,
        "operator": OPERATOR_NAMES.get(signature.purpose >> 4 & 15, "an operator"),
        "type": ELEMENT_TYPES.get(signature.purpose >> 8 & 15, ["another type"])[0],
        "size": signature.size,
    }


def describe_mismatch(bint spans_nodes) -> str:
    """For the OUT_OF_STEP that this thread has just had."""
    cdef Mismatch mismatch = coll.take_mismatch()
    ours, theirs = unpack(mismatch.ours), unpack(mismatch.theirs)
    text = "the ranks are not in the same collective"
    if mismatch.evidence in (EARLIER_CALL, FORGOTTEN_CALL):
        text = "the ranks were not in the same collective in an earlier call, whose result is therefore wrong"
    if mismatch.evidence in (NO_DETAILS, FORGOTTEN_CALL) or ours == theirs:
        return f"{text}; all need the same operation, root, operator, type and size"
    differences = [name for name in ours if ours[name] != theirs[name]]
    peer = f"world rank {mismatch.peer}" if mismatch.peer >= 0 else "another"
    text += (
        f": they differ in {'operation' if 'operation' in differences else ' and '.join(differences)}. "
        f"This rank called {ours['operation'].format(**ours)}, "
        f"and {peer} called {theirs['operation'].format(**theirs)}"
    )
    if mismatch.evidence == A_MESSAGE or spans_nodes:
        text += " (as seen in one step of the algorithm, which may have a size and root of its own)"
    return text
