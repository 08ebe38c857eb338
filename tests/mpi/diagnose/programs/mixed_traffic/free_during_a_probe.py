"""One thread polls a receive, and another frees its communicator just as we are about to probe that."""

import threading

from ompi_py import MPI
from ompi_py.diagnose import mixed_traffic

comm = MPI.COMM_SELF.Dup()
receive = comm.Irecv(bytearray(1))
freeing = threading.Thread(target=comm.Free)
look_up = mixed_traffic.native_by_context


def look_up_and_free(context):
    found = look_up(context)
    if freeing.ident is None:
        freeing.start()
        freeing.join(0.2)
        print("in use" if freeing.is_alive() else "freed")
    return found


mixed_traffic.native_by_context = look_up_and_free
while comm:
    receive.Test()
receive.Cancel()
receive.Wait()
