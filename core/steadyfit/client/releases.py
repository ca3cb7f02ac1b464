"""Make, download and withdraw releases."""

from pathlib import Path

from steadyfit.base.errors import RefusedError
from steadyfit.client.answers import Answer, Answers
from steadyfit.client.bodies import FilePath
from steadyfit.client.downloads import download
from steadyfit.client.lookup import Reference, locate, route_of
from steadyfit.client.privacy import Privacy
from steadyfit.client.problems import with_code
from steadyfit.client.release_files import file_named


class Releases(Privacy):
    """The client's methods for releases."""

    def release(self, work: Reference) -> Answer:
        """Queue a model that may leave the lab, of a privatization or an experiment's only one. Each call spends."""
        return self._queue(self.privatization(work), "releases", None)

    def releases(self, work: Reference | None = None) -> Answers:
        """List all releases, newest first; or those of a privatization or an experiment."""
        if work is None:
            return self._connection.items("/v1/releases", "releases")
        return Answers(each for owner in self._privatizations_of(work) for each in self._children(owner, "releases"))

    def download_release(self, release: Reference, path: FilePath, *, overwrite: bool = False) -> Path:
        """Save a release as `path` ends: `.onnx`, `.csv` for its scorecard, or `.html` for its model card.

        Any other name gets the file for `steadyfit.load_release`, which is kept only if it has the release's hash.
        """
        found, file = self.get(locate(self._connection, release, ["releases"])), file_named(path)
        if found.model_sha256 is None:  # it could succeed between two requests, and would then go unchecked
            raise with_code(RefusedError(f"The release has no model: its status is {found.status}."), "not_released")
        if file == "safetensors":
            return download(self._connection, route_of(found, "model"), path, overwrite, found.model_sha256)
        if "withdrawn_at" not in found:  # a service from before the formats would send safetensors under this name
            reason = "This service gives only safetensors. Upgrade it, or give a name that ends in .safetensors."
            raise with_code(RefusedError(reason), "not_exportable")
        if file == "card":
            return download(self._connection, route_of(found, "card"), path, overwrite)
        return download(self._connection, route_of(found, "model"), path, overwrite, format=file)

    def withdraw(self, release: Reference, reason: str) -> Answer:
        """Have the service serve a release no more, for good, and return the release. Its budget stays spent."""
        route = route_of(locate(self._connection, release, ["releases"]), "withdraw")
        return self._connection.send("POST", route, "releases", {"reason": reason})
