"""Switched linear systems: find the modes, or prove that there are too few."""
