"""What one model predicts for some rows. Metrics and plots are computed from this, whatever the model."""

from dataclasses import dataclass

from steadyfit.base.arrays import Array, Floats


@dataclass(frozen=True)
class Predictions:
    """One model's predictions for n rows."""

    values: Array
    """[n]: the number of the predicted class, or in regression the prediction in the target's own units."""
    probabilities: Floats | None = None
    """[n, classes] in float64; None in regression."""
