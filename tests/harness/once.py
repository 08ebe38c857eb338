"""Work that several pytest processes need is done by the first of them, and left in a file for the others."""

import fcntl


def make_once(path, make, wait=True):
    """Call `make(draft)` unless `path` is there. Without `wait`, leave it to whoever is at it already."""
    with open(f"{path}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        if not path.exists():
            draft = path.with_name(f"draft-{path.name}")
            make(draft)
            draft.rename(path)
