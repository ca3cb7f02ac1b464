"""The bodies that Swagger UI offers for a new experiment. Each runs as it is."""

from fastapi.openapi.models import Example

SPEC_EXAMPLES = {
    "digits": Example(
        summary="Digits: needs no download, takes seconds",
        value={
            "name": "digits at two budgets",
            "data": {"dataset": "digits"},
            "replicas": {"count": 16, "sampling": {"kind": "halves"}},
            "training": {"epochs": 50, "weight_decay": 0.01},
            "privacy": [
                {"protects": "record", "budget": 0.0625},
                {"protects": "record", "budget": 0.0078125},
            ],
        },
    ),
    "removal": Example(
        summary="Digits: how much do ten missing rows move a clipped model?",
        value={
            "name": "ten rows removed",
            "data": {"dataset": "digits"},
            "replicas": {"count": 8, "sampling": {"kind": "removal", "size": 1000, "removed": 10}},
            "training": {"clipping": {"kind": "group", "max_norm": 1.0, "group_size": 10}},
        },
    ),
    "network": Example(
        summary="Digits: a small network, pretrained on public rows, then pruned and clipped",
        value={
            "name": "a steadied network",
            "data": {"dataset": "digits", "public_size": 200, "pool_size": 400},
            "model": {"kind": "cnn"},
            "pretrain": {"epochs": 10, "batch_size": 32, "learning_rate": 0.02},
            "replicas": {"count": 4},
            "training": {"epochs": 5, "pruning": {"amount": 0.3}, "clipping": {"kind": "batch", "max_norm": 0.5}},
            "privacy": [{"protects": "replica", "budget": 1.5, "draws": 8}],
        },
    ),
    "cifar10": Example(
        summary="CIFAR-10 through ResNet-18: downloads both once, takes minutes",
        value={
            "name": "CIFAR-10 through ResNet-18",
            "data": {
                "dataset": "cifar10",
                "pool_size": 3000,
                "test_size": 1000,
                "transforms": [{"kind": "backbone", "model": "timm/resnet18.a1_in1k", "image_size": 128}],
            },
            "training": {"weight_decay": 0.01},
            "privacy": [{"protects": "record", "budget": 0.0625}],
        },
    ),
}
