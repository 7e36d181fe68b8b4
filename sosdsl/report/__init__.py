"""Models and fits as text, typeset mathematics, plots and pages."""
