"""From an uploaded data set to a released file in one call."""

import warnings
from collections.abc import Callable

from steadyfit.client.answers import Answer
from steadyfit.client.bodies import FilePath, without_none
from steadyfit.client.datasets import Datasets
from steadyfit.client.release_files import check_scorecard
from steadyfit.client.releases import Releases
from steadyfit.client.saving import check_writable


class Publishing(Datasets, Releases):
    """The client's method that trains, releases and downloads the `auto` model."""

    def publish(
        self,
        dataset: str | Answer,
        path: FilePath,
        *,
        epsilon: float | None = None,
        delta: float | None = None,
        overwrite: bool = False,
        on_estimate: Callable[[Answer], object] | None = None,
    ) -> Answer:
        """Release the `auto` model of a data set, by default at ε = 1 and δ = 1e-5. Save it, and return the release.

        Before anything is spent, `on_estimate` is given the privatization, whose `metrics` estimate the release's and
        whose `warnings` should be read. It may raise to stop there. Without it, each warning is a `UserWarning`.
        The ending of `path` chooses the file, as in `download_release`.
        """
        check_writable(path, overwrite)
        estimate = self.privatization(self.wait(submit_auto(self, dataset, path, epsilon, delta)))
        if on_estimate:
            on_estimate(estimate)
        else:
            for warning in estimate.warnings:
                warnings.warn(warning, stacklevel=2)
        check_writable(path, overwrite)  # training took a while
        release = self.release(estimate)
        try:
            release = self.wait(release)
            self.download_release(release, path, overwrite=overwrite)
        except BaseException as error:
            error.add_note(f"This was release {release.id}. If it succeeds it is spent: use `download_release`.")
            raise
        return release


def submit_auto(
    client: Publishing, dataset: str | Answer, path: FilePath, epsilon: float | None, delta: float | None
) -> Answer:
    """Queue the experiment that `publish` releases to `path`, once the data set is ready, and return it."""
    ready = client.wait(client.dataset(dataset))
    entry = {"protects": "everyone"} | without_none(epsilon=epsilon, delta=delta)
    spec = {"data": {"dataset": ready.name}, "model": {"kind": "auto"}, "privacy": [entry]}
    check_scorecard(path, spec, ready)
    return client.submit(spec)
