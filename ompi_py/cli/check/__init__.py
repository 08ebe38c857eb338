"""`ompi-py check`: tests the links between the ranks of a job, and says which are slow or faulty."""
