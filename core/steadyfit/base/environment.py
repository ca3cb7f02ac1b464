"""The device and libraries that computed a result, as a value that needs no torch."""

from steadyfit.base.frozen import FrozenModel


class Environment(FrozenModel):
    """Where the replicas were trained. Results agree between environments only up to rounding."""

    device: str
    """`cpu` or `cuda`."""
    threads: int
    """CPU threads that torch used."""
    versions: dict[str, str]
    """The version of each library that the numbers depend on."""
