"""What the engine needs from the processor, the kernel, the interpreter and the MPI library."""
