"""PE 0 ends the job while each PE has a stream that cannot be flushed."""

import os
import threading
import time

from buffered_output import me

from oshmem_py import shmem

unread, end = os.pipe()
stuck = open(end, "wb")
late = open(2, "w", closefd=False)  # younger than the pipe
late.write("late")
threading.Thread(target=stuck.write, args=[bytes(4 << 20)], daemon=True).start()
os.read(unread, 1)  # the writer has the stream's lock, for good
shmem.barrier_all()
if me == 0:
    shmem.global_exit(6)
time.sleep(1000)
