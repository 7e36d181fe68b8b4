"""The source files that generated modules embed. They use only NumPy, Numba and each other."""
