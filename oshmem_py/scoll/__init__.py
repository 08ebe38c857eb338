"""OpenSHMEM collectives (scoll), chosen per team."""
