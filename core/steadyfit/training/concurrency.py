"""How many replicas of a network train at a time: one on each of the CPU's threads, or several in a GPU's passes.

That changes their rounding, so it goes by the whole experiment, and never by a shard or a timing.
"""

import torch

from steadyfit.base.devices import choose_device
from steadyfit.models.network import VALUES_PER_PASS, Network
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import ConvNet, Tree
from steadyfit.spec.replicas import Identical
from steadyfit.spec.training import GroupClipping, SampleClipping

# A larger network's operations keep the device busy by themselves, and several copies would take much memory.
_SMALL_NETWORK = 2**21
# Each replica in training takes memory, and a shard needs that many, so a larger number would leave workers idle.
_MOST_AT_ONCE = 4


def replicas_at_once(spec: Spec, network: Network) -> int:
    """Return how many replicas train at a time on this process's device."""
    return _in_one_pass(spec, network) if shares_passes() else replicas_on_threads(spec, network)


def shares_passes() -> bool:
    """Tell whether replicas that train at a time go through the same passes. On the CPU, that is the slower way."""
    return choose_device().type != "cpu"


def replicas_on_threads(spec: Spec, network: Network) -> int:
    """Return how many replicas the CPU trains at a time: one, or one on each thread.

    A module from elsewhere may need any amount of memory, or not bear being run by several threads.
    """
    threads = torch.get_num_threads()
    has_few_threads = threads <= min(spec.replicas.count, _MOST_AT_ONCE)
    suits = isinstance(spec.model, ConvNet | Tree) and _is_small(network) and has_few_threads
    return threads if suits and not shares_passes() else 1


def _in_one_pass(spec: Spec, network: Network) -> int:
    """A tree routes each row its own way, and a module from elsewhere may not bear `vmap`."""
    if not isinstance(spec.model, ConvNet) or not _is_small(network):
        return 1
    if isinstance(spec.replicas.sampling, Identical):  # a kernel may round each place in a pass in its own way
        return 1
    # Live BatchNorm's chunks cannot be halved if memory runs out.
    if spec.model.norm == "batch" and spec.model.norm_batch * network.row_values > VALUES_PER_PASS:
        return 1
    match spec.training.clipping:
        case SampleClipping() | GroupClipping(group_size=1):  # its passes are mapped over rows
            return 1
    return _MOST_AT_ONCE


def _is_small(network: Network) -> bool:
    return sum(parameter.numel() for parameter in network.module.parameters()) <= _SMALL_NETWORK
