"""Differential privacy: the curator that alone reads the rows, its accounting, and the `auto` recipe.

Nothing here loads torch, so the estimators can do without it.
"""
