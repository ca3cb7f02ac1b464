"""What a model is asked to predict: the loss that trains it, and the metrics that judge it."""
