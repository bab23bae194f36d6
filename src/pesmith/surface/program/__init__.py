"""A surface as flat tables and a few scalar loops, for Numba to compile or for export to C and Fortran."""
