"""The primitives that have no lowering rule, and why."""

_BY_REASON = {
    "it passes values between devices, and a model runs on one": """
        all_gather all_to_all axis_index pmax pmin ppermute psum psum_invariant ragged_all_to_all""",
    "it only orders side effects, which a model has none of": "after_all create_token dce_sink",
    "it works on a mutable reference": "get swap new_ref empty_ref freeze",
    "it calls Python or native code": "pure_callback io_callback ffi_call call_exported",
    "it exists only while JAX differentiates": "custom_lin",
    "its result is one of many, which only the same LAPACK routine would give": """
        eig hessenberg schur tridiagonal""",
    "it works on LAPACK's packed forms; use qr or a matrix product": """
        householder_product ormqr symmetric_product""",
    "its random numbers depend on the device, or come from rejection sampling": """
        rng_bit_generator rng_uniform random_gamma random_poisson""",
    "this derivative of the incomplete gamma function has no closed form": "igamma_grad_a",
    "it selects and scatters with any functions; gradients of pooling use select_and_scatter_add": """
        select_and_scatter""",
}
REASONS = {name: reason for reason, names in _BY_REASON.items() for name in names.split()}
