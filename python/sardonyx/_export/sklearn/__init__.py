"""The rules for scikit-learn's validation and compiled kernels. Its Python code is traced."""

from . import decomposition, encoders, ensembles, kernels, neighbors, plumbing, sparse, svm, trees, validation

__all__ = ["decomposition", "encoders", "ensembles", "kernels", "neighbors", "plumbing", "sparse", "svm", "trees", "validation"]
