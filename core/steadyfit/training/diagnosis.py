"""Signs in a curve that its figures describe a broken run, though nothing overflowed."""

from collections.abc import Sequence

from steadyfit.results import CurvePoint


def warnings_about(curve: Sequence[CurvePoint]) -> list[str]:
    """Softmax gradients are bounded, so too large a step makes the loss leap about and never overflow."""
    start, worst = curve[0], max(curve, key=lambda point: point.train_loss)
    if worst.train_loss <= 2 * start.train_loss:
        return []
    return [
        f"Training was unstable: the loss rose from {start.train_loss:.3g} to {worst.train_loss:.3g} at epoch "
        f"{worst.epoch}, which inflates the deviation and the noise. Lower training.learning_rate, or scale the "
        "features to about 1."
    ]
