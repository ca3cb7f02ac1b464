"""Train new models exactly as an experiment's replicas were trained, but on other subsets and with no measures."""

from torch import Tensor

from steadyfit.base.errors import DivergedError
from steadyfit.base.progress import OnProgress, Progress
from steadyfit.spec.experiment import Spec
from steadyfit.training.engine import TrainingState
from steadyfit.training.learner import Learner
from steadyfit.training.pruning import prune_each
from steadyfit.training.subsets import Subsets


def train_fresh(spec: Spec, learner: Learner, subsets: Subsets, report: OnProgress) -> Tensor:
    """[subsets, m], from the experiment's own start, mask and random streams. For a spec without restarts."""
    model, training, engine = learner.model, spec.training, learner.engine(subsets)
    state = TrainingState.shared(0, len(subsets.kept), model.vector(), model.statistics())
    for epoch in range(training.epochs + 1):
        state = engine.advance(state, epoch)
        if not state.weights.isfinite().all():
            raise DivergedError(
                "Training overflowed on a fresh subset, though on no replica's. So the recipe is less stable than "
                "its replicas suggest: lower training.learning_rate, and run it again."
            )
        report(Progress(stage="training", done=epoch, total=training.epochs))
    if training.pruning and training.pruning.when == "after":
        return prune_each(state.weights, model.prunable(), training.pruning.amount)
    return state.weights
