"""The JAX exporter. `lower` passes each equation of a jaxpr to the lowering rule of its primitive."""
