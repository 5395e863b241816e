"""Loops that Numba compiles, if the `fast` extra is installed. Each gives the bits of its NumPy path."""
