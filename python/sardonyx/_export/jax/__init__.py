"""Lowering a jaxpr: `lower` hands each equation to the `rules` of its primitive."""
