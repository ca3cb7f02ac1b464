"""Put together what an experiment needs from several layers: its data, its backbone and its trainer."""

from steadyfit.base.folders import Folders
from steadyfit.base.progress import OnProgress
from steadyfit.data.dataset import Sources
from steadyfit.data.splits import fixed_order
from steadyfit.mechanisms.restarts import restart_model
from steadyfit.models.network import Network
from steadyfit.spec.data import Data
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Auto
from steadyfit.spec.transforms import Backbone
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit.stability.trainer import Trainer
from steadyfit.tasks.catalog import task_of
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.pretraining import pretrain
from steadyfit.transforms.auto_inputs import shared_plan, with_plan
from steadyfit.transforms.backbone import BACKBONE_SEED, build_backbone, headless_backbone, load_backbone
from steadyfit.transforms.prepared_data import PreparedData


def prepare_data(data: Data, seed: int, sources: Sources, folders: Folders, report: OnProgress) -> PreparedData:
    """The rows of a spec's `data` section, as a model gets them. A backbone is first fetched or trained."""
    dataset, network = sources(data.dataset), None
    for position, transform in enumerate(data.transforms):
        if isinstance(transform, Backbone):  # a resolved spec has at most one
            network = _backbone(transform, ("data", "transforms", position), sources, folders, report)
    return PreparedData(dataset, data, seed, network, folders, report)


def for_replicas(spec: Spec, data: PreparedData) -> PreparedData:
    """The rows as the spec's replicas get them: for `auto` in one shared encoding, and otherwise as they are."""
    return with_plan(spec, data, shared_plan(spec, data)) if isinstance(spec.model, Auto) else data


def new_trainer(spec: Spec, data: PreparedData, resume: Checkpoint | None = None) -> Trainer:
    """The trainer of a resolved spec's replicas. Its restarts, if it has any, get the spec's noise."""
    return Trainer(spec, data, restart_model, resume)


def _backbone(
    backbone: Backbone, at: tuple[str | int, ...], sources: Sources, folders: Folders, report: OnProgress
) -> Network:
    """The transform's network, without its head. With `pretrain`, it is trained on that data set, once."""
    if (training := backbone.pretrain) is None:
        return load_backbone(backbone, at, folders)
    public = sources(training.dataset)
    assert public.info.pixels is not None
    rows, task = public.train.take(fixed_order(len(public.train))[: training.size]), task_of(public.info)
    network, cache = build_backbone(backbone, at, task.outputs), folders.cache_of(public.info.sha256)
    loader = DeviceLoader(rows, public.info.pixels.max_value, training.augment, BACKBONE_SEED)
    pretrain(network, task, backbone.model, loader, training, cache, report, (*at, "pretrain"))
    tensors = network.tensors()
    headless = headless_backbone(backbone, at, tensors)
    headless.load({name: tensors[name] for name in headless.module.state_dict()})
    return headless
