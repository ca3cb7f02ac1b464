"""A second device for machines that have no GPU. It computes on the CPU, and refuses what CUDA would refuse.

Its tensors cannot be mixed with the CPU's or read by NumPy. It has no kernel that CUDA lacks or that is not
deterministic there, and it runs out of memory when told to. It says nothing of CUDA's own rounding or speed.

torch cannot forget a device, so this is only for a process of its own.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

TYPE = "simulated"
CARD = SimpleNamespace(name="a simulated card", total_memory=8 * 10**9, uuid="simulated")

_COPIES = {"copy_", "_to_copy"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_PRODUCTS = {"mm", "bmm", "addmm", "mv", "dot"}
# From the documentation of `torch.use_deterministic_algorithms`.
_NOT_DETERMINISTIC = {
    "_adaptive_avg_pool2d_backward",
    "adaptive_max_pool2d_backward",
    "grid_sampler_2d_backward",
    "reflection_pad2d_backward",
    "upsample_bicubic2d_backward",
    "nll_loss2d_forward",
}
_DETERMINISTIC_IF_ASKED = {"index_add", "index_add_", "scatter_add", "scatter_add_", "convolution_backward"}
_failures_in_backward = []


class SimulatedTensor(torch.Tensor):
    """Says that it is on the simulated device, and keeps its values in the CPU tensor `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset(), "dtype": host.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, device=torch.device(TYPE, 0), **layout)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _compute(operator, args, kwargs or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    def tolist(self):
        return self.host.tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy


class Simulation(TorchDispatchMode):
    """Catches the operators that make a tensor on the device. None may make one of more than `largest` bytes."""

    largest = CARD.total_memory

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _compute(operator, args, kwargs or {})


def _compute(operator, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    own = {id(tensor.host): tensor for tensor in tensors if isinstance(tensor, SimulatedTensor)}
    target = kwargs.get("device")
    if not own and (target is None or target.type != TYPE):
        return operator(*args, **kwargs)
    name = operator.overloadpacket.__name__
    if reason := _why_cuda_would_refuse(operator, name, args, tensors):
        _fail(RuntimeError(f"{operator} {reason}"))
    stays = isinstance(args[0], SimulatedTensor) if name == "copy_" else target is None or target.type == TYPE
    kwargs = kwargs | ({"device": torch.device("cpu")} if target else {})
    host_args, host_kwargs = tree_map_only(SimulatedTensor, lambda tensor: tensor.host, (args, kwargs))
    result = _CONVOLUTIONS.get(name, operator)(*host_args, **host_kwargs)
    if torch.Tag.inplace_view in operator.tags:  # such as `transpose_`, which changes the tensor's own shape too
        return return_and_correct_aliasing(operator, args, kwargs, args[0])

    def place(host):
        if id(host) in own and operator._schema.is_mutable:
            return own[id(host)]
        if not operator.is_view and host.numel() * host.element_size() > Simulation.largest:
            _fail(torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {host.numel()} values."))
        return SimulatedTensor(host)

    return tree_map_only(torch.Tensor, place, result) if stays else result


def _fail(error):
    """Raise the error, though only after a backward pass that is under way: within one, it would abort the process."""
    if torch._C._current_graph_task_id() < 0:
        raise error
    _failures_in_backward.append(error)


def _run_backward(*args, **kwargs):
    gradients = torch.autograd.graph._engine_run_backward(*args, **kwargs)
    if _failures_in_backward:
        del _failures_in_backward[1:]
        raise _failures_in_backward.pop()
    return gradients


def _convolution_backward(gradient, x, weight, *options):
    return torch.ops.aten.convolution_backward(gradient, x, weight, [gradient.shape[1]], *options)


_CONVOLUTIONS = {
    "convolution_overrideable": torch.convolution,
    "convolution_backward_overrideable": _convolution_backward,
}


def _why_cuda_would_refuse(operator, name, args, tensors):
    on_host = [tensor for tensor in tensors if not isinstance(tensor, SimulatedTensor)]
    if name in _INDEXING:  # the indices may be on the CPU, and so may a single value to put
        values = args[2] if name != "index" else None
        is_mixed = any(tensor is args[0] or (tensor is values and tensor.ndim) for tensor in on_host)
    else:  # elementwise, a lone number on the CPU counts as a scalar, though not as the result
        takes_scalars = torch.Tag.pointwise in operator.tags or name in ("fill_", "masked_fill_")
        written = args[0] if operator._schema.is_mutable else None
        is_mixed = any(tensor.ndim or not takes_scalars or tensor is written for tensor in on_host)
    if is_mixed and name not in _COPIES and not name.endswith("_like"):
        return f"expected all tensors to be on the same device, but got {TYPE} and cpu"
    if name in _PRODUCTS and not args[0].is_floating_point():
        return f"is not implemented for {args[0].dtype}"
    is_asked = torch.are_deterministic_algorithms_enabled()
    name = name.removesuffix("_overrideable")
    if name in _NOT_DETERMINISTIC or (name in _DETERMINISTIC_IF_ASKED and not is_asked):
        return "would not be deterministic"
    reduced = {"convolution": torch.backends.cudnn.conv} | dict.fromkeys(_PRODUCTS, torch.backends.cuda.matmul)
    if name in reduced and args[0].dtype == torch.float32 and reduced[name].fp32_precision == "tf32":
        return "would round to TF32"
    return None


@contextmanager
def simulated_gpu():
    """Within this block, steadyfit finds a GPU, and it is the simulated device."""
    _setup_privateuseone_for_python_backend(TYPE)
    # `torch.tensor` makes and fills its result below the reach of any mode.
    kernels, generator = torch.library.Library("aten", "IMPL"), torch.Generator
    kernels.impl("empty_strided", _empty_strided, "PrivateUse1")
    kernels.impl("_copy_from", _copy_from, "PrivateUse1")
    # The CPU has no kernel for the fused cells, which torch takes on any other device.
    kernels.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
    kernels.impl("_thnn_fused_gru_cell", _gru_cell, "AutogradPrivateUse1")

    class AnyGenerator(generator):
        def __new__(cls, device="cpu"):
            return generator.__new__(cls)

    with pytest.MonkeyPatch.context() as patch, torch.autograd.set_multithreading_enabled(False), Simulation():
        patch.setattr("steadyfit.base.devices._GPU_TYPE", TYPE)
        patch.setattr("steadyfit.base.devices._has_gpu", lambda: True)
        patch.setattr(torch.cuda, "current_device", lambda: 0)
        patch.setattr(torch.cuda, "get_device_properties", lambda _: CARD)
        patch.setattr(torch.autograd, "_engine_run_backward", _run_backward)
        patch.setattr(torch, "Generator", AnyGenerator)
        yield


def _empty_strided(size, stride, dtype=None, **_):
    return SimulatedTensor(torch.empty_strided(size, stride, dtype=dtype))


def _copy_from(source, target, non_blocking=False):
    getattr(target, "host", target).copy_(getattr(source, "host", source))
    return target


def _lstm_cell(from_input, from_state, cell, input_bias, state_bias):
    gates = from_input + from_state + input_bias + state_bias
    entering, keeping, candidate, leaving = gates.chunk(4, dim=1)
    cell = keeping.sigmoid() * cell + entering.sigmoid() * candidate.tanh()
    return leaving.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(from_input, from_state, state, input_bias, state_bias):
    new, old = (from_input + input_bias).chunk(3, dim=1), (from_state + state_bias).chunk(3, dim=1)
    reset, update = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
    candidate = (new[2] + reset * old[2]).tanh()
    return candidate + update * (state - candidate), candidate
