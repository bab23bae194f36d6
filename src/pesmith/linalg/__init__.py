"""Factorisations, threads and memory: the only code that talks to LAPACK or the machine."""
