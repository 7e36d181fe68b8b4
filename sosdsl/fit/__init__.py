"""The result of a fit, and its file. Nothing here imports a solver."""
