"""The bodies that Swagger UI offers for experiments. Each runs as it is, downloads nothing and erases nothing."""

from fastapi.openapi.models import Example

SPEC_EXAMPLES = {
    "digits": Example(
        summary="Digits: a linear model at two budgets, in seconds",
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
    "auto": Example(
        summary="Digits: a model to publish, with differential privacy and nothing to tune",
        value={
            "name": "digits for everyone",
            "data": {"dataset": "digits"},
            "model": {"kind": "auto"},
            "privacy": [{"protects": "everyone", "epsilon": 4, "delta": 1e-5}],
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
}
EDIT_EXAMPLES = {
    "nothing": Example(
        summary="Change nothing",
        description='Add the fields to replace, as in `{"name": "second try", "tags": ["draft"], "notes": "…"}`.',
        value={},
    ),
    "notes": Example(
        summary="Write notes, unless it has some already",
        value={"notes": "Tried in Swagger UI.", "expected": {"notes": ""}},
    ),
}
