"""Modular component architecture (MCA): the table of parameters, and the choice of components."""
