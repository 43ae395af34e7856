"""Turning Python functions into models. `numpy` and `jax` both record through `ops` into one `graph`."""
