"""Collectives (coll), for communicators and for OpenSHMEM teams alike."""
