"""Tables of measurements, in and out."""
