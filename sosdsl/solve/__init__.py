"""Solves a `Program` for an `Objective`: one PICOS problem, and the structured solver behind it."""
