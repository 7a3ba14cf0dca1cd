"""Logistic regression on text, by stochastic dual coordinate ascent (SDCA).

The method suits rows that are sparse, of like length, and fewer than their features.

fitting     the entry for a first fit
correcting  the entry for an update
ascent      the method itself
basis       adds the intercept, and brings numbers to the size of terms
penalty     chooses c on held rows
"""
