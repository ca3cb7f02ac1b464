"""Training models on subsets of the pool: the learner, and the engines that it chooses from."""
