"""The `auto` recipe as scikit-learn estimators. Nothing here needs a service, or loads torch."""
