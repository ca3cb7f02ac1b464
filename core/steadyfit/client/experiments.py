"""Submit, find and manage experiments and sweeps."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from steadyfit.base.errors import InputError
from steadyfit.client.answers import Answer, Answers, Kind, kind_of
from steadyfit.client.base import BaseClient
from steadyfit.client.bodies import SpecSource, fields_of, is_sweep, without_none
from steadyfit.client.connection import path_of
from steadyfit.client.lookup import RUNS, Reference, locate, route_of
from steadyfit.client.waiting import stream_events

Queue = Literal["default", "gpu"]


class Experiments(BaseClient):
    """The client's methods for submitting and managing experiments and sweeps."""

    def submit(self, spec: SpecSource, *, queue: Queue = "default") -> Answer:
        """Queue a spec, or a sweep if it has a `grid`. Either is a mapping or the path of a file; or a `Spec`."""
        fields = fields_of(spec)
        kind: Kind = "sweeps" if is_sweep(fields) else "experiments"
        return self._connection.send("POST", f"/v1/{kind}", kind, fields, queue=queue)

    def dry_run(self, sweep: SpecSource) -> Answers:
        """Check a sweep and queue nothing. Return each experiment's `values` and full `spec`."""
        if not is_sweep(fields := fields_of(sweep)):
            raise InputError("A dry run is for a sweep, and this is one spec. Submit it: a bad spec queues nothing.")
        return Answers(self._connection.send("POST", "/v1/sweeps", body=fields, dry_run=True).experiments)

    def presets(self) -> Answers:
        """List the presets: the paper's experiments, and our best recipes."""
        return self._connection.items("/v1/presets")

    def preset(self, name: str, *, scale: str | None = None, dataset: str | None = None) -> Answer:
        """Return a preset with its `cases`, each of which has a `spec` and the `paper`'s figures."""
        return self._connection.get(path_of("presets", name), scale=scale, dataset=dataset)

    def submit_preset(
        self, name: str, *, scale: str | None = None, dataset: str | None = None, queue: Queue = "default"
    ) -> Answer:
        """Queue all of a preset's cases as one sweep."""
        choices = without_none(scale=scale, dataset=dataset)
        return self._connection.send("POST", path_of("presets", name, "sweeps"), "sweeps", choices, queue=queue)

    def experiments(self, *filters: str, sort: str | None = None, limit: int | None = None) -> Answers:
        """List the experiments that pass every filter, such as `"training.epochs>=10"`.

        They come newest first, or by the field `sort`. A minus reverses the order, as in `"-name"`.
        """
        return self._connection.items("/v1/experiments", "experiments", limit, filter=filters, sort=sort)

    def fields(self) -> Answers:
        """List the `name` and `type` of each field that `experiments` can filter and sort on."""
        return self._connection.items("/v1/fields")

    def sweeps(self, *, limit: int | None = None) -> Answers:
        """List the sweeps, newest first, without their lists of experiments."""
        return self._connection.items("/v1/sweeps", "sweeps", limit)

    def events(self, experiment: Reference) -> Iterator[Answer]:
        """Yield the experiment now, and again as soon as it changes, until its status is final."""
        return stream_events(self._connection, self._experiment(experiment))

    def edit(
        self,
        experiment: Reference,
        *,
        name: str | None = None,
        tags: Iterable[str] | None = None,
        notes: str | None = None,
        expected: Mapping[str, object] | None = None,
    ) -> Answer:
        """Replace the name, tags or notes that are given, and return the experiment. An empty one is removed.

        `expected` has any of the three as you last read them. If one has changed since, the edit is refused.
        """
        listed = None if tags is None else [tags] if isinstance(tags, str) else list(tags)
        changes = without_none(tags=listed, notes=notes) | ({} if name is None else {"name": name or None})
        changes |= {"expected": dict(expected)} if expected else {}
        return self._connection.send("PATCH", route_of(self._experiment(experiment)), "experiments", changes)

    def cancel(self, work: Reference) -> Answer:
        """Stop an experiment or a sweep, and all that was asked of it later. The answer's `stopped` lists what."""
        found = self._locate_run(work)
        return self._connection.send("POST", route_of(found, "cancel"), kind_of(found))

    def retry(self, work: Reference) -> Answer:
        """Queue again what failed or was cancelled of an experiment or a sweep."""
        found = self._locate_run(work)
        return self._connection.send("POST", route_of(found, "retry"), kind_of(found))

    def delete(self, work: Reference) -> None:
        """Delete an experiment or a sweep for good. Its releases stay, and so does what they have spent."""
        self._delete(route_of(self._locate_run(work)))

    def _locate_run(self, work: Reference) -> Answer:
        return locate(self._connection, work, RUNS)

    def _locate_runs(self, works: Iterable[Reference]) -> list[Answer]:
        """Return the experiments and sweeps that `works` name, each once."""
        if found := {work.id: work for work in map(self._locate_run, works)}:
            return list(found.values())
        raise InputError("Give at least one experiment or sweep.")

    def _experiment(self, experiment: Reference) -> Answer:
        return locate(self._connection, experiment, ["experiments"])
