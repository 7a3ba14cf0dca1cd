"""Decision trees: the arrays that hold them, prediction, and growth by CART.

structure     the arrays of finished trees, which `boosting` makes too
traversal     takes rows down those trees
discretise    sorts each feature once, and ranks its values
cart          grows the trees of a decision tree or a forest, depth first
exact_splits  finds a node's best split on one feature

Indices in hot loops are cast to unsigned, since numba tests a signed one for being negative.
"""
