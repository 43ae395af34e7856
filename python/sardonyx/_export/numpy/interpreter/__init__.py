"""Runs Python's bytecode on tracers, to see every test, loop, handler and write, with or without source.

`bytecode` and `flow` prepare a function, and `machine` runs its operations. `paths` forks at each test of the
data and merges the paths where they meet again, and `loops` rolls loops.
"""
