"""The .dyn language: text to a `Model` of SymPy expressions."""
