"""Solvers for generalised linear models: logistic, ordinal and least-squares regression.

Start with `descent`, the loop. It minimises an objective along a method's directions, until
`stopping` says why it should end.

    what is minimised   `objective`, as a `log_loss` (summed by `passes`) or an `ordinal_loss`
    the direction       `methods`; `stochastic` for SGD, and `proximal_newton` for Newton with L1
    the Hessian         `curvature` has its forms, and `preconditioner` says when to measure one.
                        For the log loss, `hessian_cost` picks the form and `hessian_sample` sums it
    special cases       `row_space` for more columns than rows, and `summary` for updates
    after a fit         `leave_one_out` estimates each row's answer by a fit without it
"""
