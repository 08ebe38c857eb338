"""mpi4py's methods: one table, one wrapper, and a module per chapter that checks arguments and calls down."""
