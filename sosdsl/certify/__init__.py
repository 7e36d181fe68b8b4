"""Exact checking of certificates. Nothing here imports a solver."""
