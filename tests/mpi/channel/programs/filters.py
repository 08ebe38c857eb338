"""Makes the system refuse single copies."""

import ctypes
import platform
import struct

libc = ctypes.CDLL(None, use_errno=True)


def fail_reads(error, writes_instead=False):
    """A seccomp filter, on all this rank's threads, under which process_vm_readv gives the error."""
    seccomp, readv = {"x86_64": (317, 310), "aarch64": (277, 270)}.get(platform.machine(), (-1, 0))
    LOAD, JUMP_IF_EQUAL, RETURN, ERRNO, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    NO_NEW_PRIVS, SET_MODE_FILTER, TSYNC = 38, 1, 1
    rules = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, readv + writes_instead),
        (RETURN, 0, 0, ERRNO | error),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    libc.prctl(NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    return libc.syscall(*map(ctypes.c_long, (seccomp, SET_MODE_FILTER, TSYNC)), program) == 0
