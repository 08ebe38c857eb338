"""`ompi-py plot`: a picture of a trace."""
