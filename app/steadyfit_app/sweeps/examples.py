"""The bodies that Swagger UI offers for a new sweep. Each runs as it is, and can be ranked."""

from fastapi.openapi.models import Example

SWEEP_EXAMPLES = {
    "digits": Example(
        summary="Digits: weight decay with and without clipping, in seconds",
        value={
            "name": "weight decay and clipping",
            "base": {
                "data": {"dataset": "digits", "validation_size": 200},
                "training": {"epochs": 20},
                "privacy": [{"budget": 0.0625}],
            },
            "grid": {
                "training.weight_decay": [0.001, 0.1],
                "training.clipping": [None, {"kind": "batch", "max_norm": 0.5}],
            },
        },
    ),
    "auto": Example(
        summary="Digits: the auto model beside DP-SGD on a linear one, at the same ε",
        value={
            "name": "auto and linear",
            "base": {
                "data": {"dataset": "digits", "validation_size": 200},
                "training": {"clipping": {"kind": "sample", "max_norm": 1}},
                "privacy": [{"epsilon": 4}],
            },
            "grid": {"model.kind": ["auto", "linear"]},
        },
    ),
}
