"""The bodies that Swagger UI offers for a new sweep. Each runs as it is."""

from fastapi.openapi.models import Example

SWEEP_EXAMPLES = {
    "digits": Example(
        summary="Digits: weight decay with and without clipping, in seconds",
        value={
            "name": "weight decay and clipping",
            "base": {"data": {"dataset": "digits"}, "training": {"epochs": 20}, "privacy": [{"budget": 0.0625}]},
            "grid": {
                "training.weight_decay": [0.001, 0.1],
                "training.clipping": [None, {"kind": "batch", "max_norm": 0.5}],
            },
        },
    ),
}
