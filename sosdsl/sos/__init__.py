"""From polynomial conditions to Gram blocks, and from the solver's floats back to exact certificates."""
