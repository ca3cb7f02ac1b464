"""The bodies that Swagger UI offers for later privatizations. Each runs on the experiment of the same example."""

from fastapi.openapi.models import Example

ENTRY_EXAMPLES = {
    "digits": Example(
        summary="Another budget and shape", value={"protects": "record", "budget": 0.25, "shape": "diagonal"}
    ),
    "auto": Example(summary="Another ε, for an experiment with the auto model", value={"epsilon": 2}),
}
CURVE_EXAMPLES = {
    "digits": Example(summary="Three budgets", value={"budgets": [0.015625, 0.0625, 0.25]}),
    "auto": Example(summary="Three epsilons, for an experiment with the auto model", value={"epsilons": [0.5, 2, 8]}),
}
