"""The GPU path, as far as it can be tested with no GPU: on a simulated device, and on torch's `meta` device.

Tensors on `meta` have no values, so reading one fails there, where on a GPU it would wait.
"""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import steadyfit
from steadyfit.base.errors import GpuMemoryError
from steadyfit.base.gpu_memory import explaining_gpu_memory
from steadyfit.base.gpus import visible_cards
from steadyfit.training import concurrency, learner, loader
from tests.core.test_engine import CLIPPINGS, kind
from tests.support.runs import Run, tiny

pytestmark = pytest.mark.slow

META = torch.device("meta")


@pytest.mark.parametrize("name", ["engines", "privacy", "memory"])
def test_the_checks_of_a_gpu_pass_on_the_simulated_device(name, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "pytest", "--confcutdir", "tests/gpu", f"tests/gpu/test_{name}.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, "device: simulated" in done.stdout) == (0, True), done.stdout + done.stderr


def test_a_callers_lower_precision_changes_no_result_on_the_cpu_either():
    exact, convolutions = steadyfit.run(tiny()), torch.backends.cudnn.conv
    torch.set_float32_matmul_precision("medium")
    convolutions.fp32_precision = "ieee"  # after this, torch refuses to read its older switches
    try:
        assert steadyfit.run(tiny()).curves == exact.curves
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.set_float32_matmul_precision("highest")
        convolutions.fp32_precision = "tf32"


@pytest.mark.parametrize(
    ("words", "is_memory"),
    [
        ("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("cusolver error: CUSOLVER_STATUS_ALLOC_FAILED", True),
        ("CUDA error: device-side assert triggered", False),
        ("DefaultCPUAllocator: can't allocate memory", False),
    ],
)
def test_a_failed_allocation_is_recognized_whichever_of_the_gpus_libraries_made_it(words, is_memory):
    with pytest.raises(GpuMemoryError if is_memory else RuntimeError), explaining_gpu_memory():
        raise RuntimeError(words)


@pytest.mark.parametrize(
    ("text", "cards"), [("", []), ("-1", []), ("none", []), ("2, 0", ["2", "0"]), ("GPU-1a,-1,0", ["GPU-1a"])]
)
def test_visible_devices_are_read_as_cuda_reads_them(text, cards, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", text)
    assert visible_cards() == cards


def advance_on_meta(spec, monkeypatch, at_once=1):
    run = Run(spec | {"training": spec["training"] | {"epochs": 1}})
    for module in (loader, learner, concurrency):
        monkeypatch.setattr(module, "choose_device", lambda: META)
    own = learner.Learner.restore(run.spec, run.data, run.replicas.start, run.replicas.mask)
    state = own.engine(run.subsets, at_once).advance(own.initial_state(2), 1)
    assert (state.weights.device, state.weights.shape) == (META, run.theta.shape)


@pytest.mark.parametrize("batch_size", [None, 8])
@pytest.mark.parametrize("clipping", CLIPPINGS, ids=kind)
@pytest.mark.parametrize("sampling", [{"kind": "halves"}, {"kind": "random", "size": 20}], ids=kind)
def test_the_stacked_engine_never_waits_for_the_device(sampling, clipping, batch_size, monkeypatch):
    training = {"clipping": clipping, "batch_size": batch_size, "pruning": batch_size and {"amount": 0.3}}
    advance_on_meta(tiny("linear", training=training, replicas={"count": 2, "sampling": sampling}), monkeypatch)


@pytest.mark.parametrize("at_once", [1, 2], ids=["module", "vmap"])
@pytest.mark.parametrize(("norm", "clipping"), [("batch", None), *(("group", each) for each in CLIPPINGS[1:3])])
def test_nor_do_the_engines_for_networks(norm, clipping, at_once, monkeypatch):
    data = {"pool_size": 12, "augment": ["crop", "flip", "color_jitter"]}
    advance_on_meta(tiny({"kind": "resnet8", "norm": norm}, data, {"clipping": clipping}), monkeypatch, at_once)


def test_a_tree_does_since_it_routes_rows_by_their_labels(monkeypatch):
    with pytest.raises(Exception, match="nonzero"):
        advance_on_meta(tiny("tree", {"pool_size": 12}), monkeypatch)
