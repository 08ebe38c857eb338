"""The peers' tests that are not run. There are only three good reasons."""

INTERNALS = "inspects the peer's internals"
C_HANDLE = "needs the C handle of one of our requests or messages"
GOES_BEYOND = "expects an error for what we accept on purpose"

# For each suite: a pattern of test names, the reason, and what the test does.
EXCLUSIONS: dict[str, list[tuple[str, str, str]]] = {
    "mpi4py": [
        ("test_handle.TestHandleRequest.*", INTERNALS, "takes `type()` of a request to be mpi4py's class"),
        ("test_p2p_buf.*.testConstructor", INTERNALS, "does so too"),
        ("test_subclass.TestMyRequest2.*", C_HANDLE, "copies a request's handle into a subclass's instance"),
        ("test_subclass.TestMyPrequest2.*", C_HANDLE, "does so with a persistent request"),
        ("test_p2p_obj.*.testCommLock", INTERNALS, "looks for bcast's lock in `_comm_lock_table`"),
        ("test_msgspec.TestMessageSimpleNumPy.testNotContiguous", GOES_BEYOND, "sends a strided view"),
    ],
    "shmem4py": [
        ("test_buf.TestBuf.*", INTERNALS, "calls the private `_getbuffer`"),
    ],
}
