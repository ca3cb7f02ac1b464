"""What a card says beyond the release's own file. The API gathers it, and hands it to the subprocess."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class History:
    """Who made a release, and what its ledger had spent at `written_at`. Nothing here is measured on the rows."""

    created_at: datetime
    created_by: str | None
    model_sha256: str
    written_at: datetime
    releases: int
    """Those of the ledger that spent their budget, this one included."""
    releases_with_epsilon: int
    epsilon: float
    delta: float
    pac_nats: float
    """The sum of the other releases' budgets."""
    not_covered: tuple[str, ...]
    """What `epsilon` leaves out."""
