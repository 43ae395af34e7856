"""Tracing NumPy code: `rebind` gives it stand-ins, whose calls `dispatch` hands to the `rules`."""
