"""mpi4py's methods on our engine: routing, point-to-point calls, requests, collectives and buffer specs."""
