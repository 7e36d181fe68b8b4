"""Turning a fitted system into code that simulates it."""
