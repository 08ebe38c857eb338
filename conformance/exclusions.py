"""The peers' tests that are not run. There are only two good reasons."""

INTERNALS = "inspects the peer's internals"
C_HANDLE = "needs the C handle of one of our requests or messages"

# For each suite: a pattern of test names, the reason, and what the test does.
EXCLUSIONS: dict[str, list[tuple[str, str, str]]] = {
    "mpi4py": [
        ("test_handle.TestHandleRequest.*", C_HANDLE, "turns a Recv_init request into an integer and back"),
    ],
    "shmem4py": [
        ("test_buf.TestBuf.*", INTERNALS, "calls the private `_getbuffer`"),
    ],
}
