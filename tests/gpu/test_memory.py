"""What happens when the GPU's memory runs out."""

import numpy as np
import pytest
import torch
from torch import nn

import steadyfit
from steadyfit.base.devices import current_gpu
from steadyfit.base.errors import GpuMemoryError
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.factories import using_factory
from steadyfit.spec.privacy import Privacy
from steadyfit.training import module
from tests.gpu.test_privacy import baseline_loss
from tests.support.runs import Run, tiny

MEGABYTE = 2**20
CUSTOM, ROWS = {"kind": "custom", "name": "own"}, {"pool_size": 64, "test_size": 64}
IDENTICAL = {"count": 2, "sampling": {"kind": "identical"}}


class Wide(nn.Module):
    """Asks for 8 MB for each row on a GPU. It counts the rows of each pass that gets them."""

    passes = None

    def __init__(self, norm=False):
        super().__init__()
        self.first, self.head = nn.Linear(64, 8), nn.Linear(8, 10)
        self.norm = nn.BatchNorm1d(8) if norm else nn.Identity()

    def forward(self, x):
        if not x.is_cpu:
            rows = torch.func.debug_unwrap(x).numel() // 64  # under vmap, `x` shows one row of many
            torch.empty(rows * 8 * MEGABYTE, dtype=torch.uint8, device=x.device)
            Wide.passes.append(rows)
        return self.head(self.norm(self.first(x.flatten(1))).tanh())


@pytest.fixture(autouse=True)
def _wide(monkeypatch):
    monkeypatch.setattr(Wide, "passes", [])
    with using_factory(Wide):
        yield


@pytest.mark.parametrize("training", [{}, {"trainable": "head"}], ids=["whole", "head alone"])
def test_passes_are_halved_until_they_fit_with_the_same_results(training, limit_memory, tmp_path, monkeypatch):
    spec = tiny(CUSTOM, ROWS, training, replicas=IDENTICAL)
    whole = Run(spec)
    monkeypatch.setenv("STEADYFIT_HOME", str(tmp_path / "no features yet"))
    assert max(Wide.passes) >= 64
    limit_memory(200 * MEGABYTE)
    Wide.passes.clear()
    halved = Run(spec)
    assert max(Wide.passes) == 16
    np.testing.assert_allclose(halved.theta, whole.theta, atol=1e-6)
    assert [(point.deviation, point.accuracy) for point in halved.curve] == [(0, p.accuracy) for p in whole.curve]


def test_replicas_that_had_finished_the_epoch_take_it_again_and_so_do_not_deviate(limit_memory, monkeypatch):
    step = module.sgd_step

    def step_and_lose_memory(*arguments):
        limit_memory(200 * MEGABYTE)
        return step(*arguments)

    monkeypatch.setattr(module, "sgd_step", step_and_lose_memory)
    run = Run(tiny(CUSTOM, ROWS, replicas=IDENTICAL))
    assert (max(Wide.passes), Wide.passes[-1], run.curve[-1].deviation) == (64, 16, 0)


def test_per_sample_gradients_are_halved_too(limit_memory):
    def losses():
        run = Run(tiny(CUSTOM, ROWS, {"clipping": {"kind": "sample", "max_norm": 1}}))
        private = privatize(run.ensemble, Privacy(protects="everyone", epsilon=8, draws=1))
        return run.curve[-1].train_loss, private.metrics["log_loss"], baseline_loss(run)

    whole = losses()
    limit_memory(200 * MEGABYTE)
    Wide.passes.clear()
    assert losses() == pytest.approx(whole, rel=1e-4)
    assert max(Wide.passes) == 16


def test_live_batchnorm_is_never_halved_and_the_error_names_the_card(limit_memory):
    limit_memory(200 * MEGABYTE)
    with pytest.raises(GpuMemoryError, match=r"model\.norm_batch") as failure:
        steadyfit.run(tiny(CUSTOM | {"norm": "batch"}, ROWS, replicas=IDENTICAL), model=lambda: Wide(norm=True))
    assert (failure.value.code, str(current_gpu()) in failure.value.detail) == ("out_of_memory", True)


def test_a_row_that_does_not_fit_alone_fails(limit_memory):
    limit_memory(MEGABYTE)
    with pytest.raises(GpuMemoryError, match="CUDA out of memory"):
        steadyfit.run(tiny(CUSTOM, ROWS), model=Wide)


def test_replicas_that_no_empty_card_could_hold_are_refused_before_an_epoch():
    spec = tiny("vgg19", {"pool_size": 8}, replicas={"count": 4096})
    with pytest.raises(GpuMemoryError, match=r"4096 replicas would take at least 1,?312\.\d\d GB"):
        steadyfit.run(spec)
