"""An epoch on torch's `meta` device, whose tensors have no values.

Reading one fails there, where on a GPU it would wait; and so does mixing them with tensors that were left on the CPU.
"""

import pytest
import torch

from steadyfit.training import learner, loader
from steadyfit.training.engine import TrainingState
from tests.core.test_engine import CLIPPINGS, kind
from tests.support.runs import Run, tiny

pytestmark = pytest.mark.slow

META = torch.device("meta")


def advance_on_meta(spec, monkeypatch):
    run = Run(spec | {"training": spec["training"] | {"epochs": 1}})
    for module in (loader, learner):
        monkeypatch.setattr(module, "choose_device", lambda: META)
    own = learner.Learner.restore(run.spec, run.data, run.replicas.start, run.replicas.mask)
    state = own.engine(run.subsets).advance(TrainingState.shared(0, 2, own.model.vector(), own.model.statistics()), 1)
    assert (state.weights.device, state.weights.shape) == (META, run.theta.shape)


@pytest.mark.parametrize("batch_size", [None, 8])
@pytest.mark.parametrize("clipping", CLIPPINGS, ids=kind)
@pytest.mark.parametrize("sampling", [{"kind": "halves"}, {"kind": "random", "size": 20}], ids=kind)
def test_the_stacked_engine_never_waits_for_the_device(sampling, clipping, batch_size, monkeypatch):
    training = {"clipping": clipping, "batch_size": batch_size, "pruning": batch_size and {"amount": 0.3}}
    advance_on_meta(tiny("linear", training=training, replicas={"count": 2, "sampling": sampling}), monkeypatch)


@pytest.mark.parametrize(("norm", "clipping"), [("batch", None), *(("group", each) for each in CLIPPINGS[1:3])])
def test_nor_does_the_module_engine(norm, clipping, monkeypatch):
    data = {"pool_size": 12, "augment": ["crop", "flip", "color_jitter"]}
    advance_on_meta(tiny({"kind": "resnet8", "norm": norm}, data, {"clipping": clipping}), monkeypatch)


def test_a_tree_does_since_it_routes_rows_by_their_labels(monkeypatch):
    with pytest.raises(Exception, match="nonzero"):
        advance_on_meta(tiny("tree", {"pool_size": 12}), monkeypatch)
