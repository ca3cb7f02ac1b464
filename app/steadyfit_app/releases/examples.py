"""What Swagger UI offers for withdrawals and caps. As they stand, they touch only public data."""

from fastapi.openapi.models import Example

WITHDRAWAL_EXAMPLES = {
    "digits": Example(
        summary="Withdraw the release that you made of the digits example",
        description="It cannot be undone, and the ledger keeps the reason. For any other release, write your own.",
        value={"reason": "It was made only to try the API."},
    )
}
# Any cap refuses some kind of release, so the example's is on a data set that no other example uses.
CAPPED_DATASETS = {"cap": Example(summary="cifar100, which is public", value="cifar100")}
CAP_EXAMPLES = {
    "cap": Example(
        summary="A wide cap on the sum of the budgets",
        description='It replaces the cap that the data set has. To limit ε, send `{"epsilon_cap": 2}`.',
        value={"cap": 10},
    )
}
