"""The rules for scikit-learn's validation and compiled kernels. Its Python code is traced."""

import importlib

import sklearn

_MODULES = "decomposition encoders ensembles kernels neighbors plumbing sparse svm trees validation"

# The rules import names that older versions lack, which must not stop the export of other code.
if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 6):
    for _name in _MODULES.split():
        importlib.import_module(f".{_name}", __name__)
