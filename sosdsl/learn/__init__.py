"""From measurements to an objective: noise, priors, trajectories and the choice of terms."""
