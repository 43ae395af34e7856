"""The rules for scikit-learn's validation and compiled kernels. Its Python code is traced."""
