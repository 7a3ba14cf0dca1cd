"""Gradient boosting on histograms. `algorithms/gradient_boosting.py` states the objective.

settings    the parameters, and the values of those that are unset
stopping    the rows that are held out, and the round that is kept
members     the scores, residuals and losses of the models that grow side by side
binning     puts each feature's values into bins, which `packing` lays out for dense rows
rounds      grows a round's trees on threads, and joins all the rounds into `trees.structure`
schedule    takes the steps of one tree in order
leafwise    the steps that choose splits, and `shards` those that visit rows
histograms  sums gradients and Hessians by bin, and finds a feature's best split
workspace   the arrays that those steps work on

Indices in hot loops are cast to unsigned, since numba tests a signed one for being negative.
"""
