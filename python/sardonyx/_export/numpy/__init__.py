"""The NumPy exporter. `rebind` runs a function on tracers, and `dispatch` sends their calls to `rules`."""
