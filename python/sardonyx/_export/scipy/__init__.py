"""The rules for SciPy's compiled kernels. Its Python code is traced."""
