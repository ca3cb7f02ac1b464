"""One soak from start to end, and its report."""

import json
from collections import Counter
from contextlib import closing, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from tests.soak.kills import VICTIMS, Kill, Killer
from tests.soak.lab import Lab
from tests.soak.users import PATIENCE_SECONDS, Users


class Soaked(NamedTuple):
    lab: Lab
    users: Users
    kills: list[Kill]


@contextmanager
def soaked(folder, count, seed, on_kill=lambda number, kill: None):
    """Give a lab that has been through `count` kills and has finished its work."""
    with (
        # On a busy machine the API may take longer to start than the client goes on repeating a request.
        patch("steadyfit.client.retries._RETRY_SECONDS", PATIENCE_SECONDS),
        closing(Lab(folder)) as lab,
        closing(Users(lab, count)) as users,
    ):
        users.prepare()
        lab.pace_file.touch()
        users.start()
        kills = []
        for kill in Killer(lab, users, seed).kills(count):
            kills.append(kill)
            on_kill(len(kills), kill)
        lab.pace_file.unlink()
        users.finish(lab.restart_exited_workers)
        yield Soaked(lab, users, kills)


def report(lab, users, kills):
    """Yield lines that say what the kills struck, and what the users got done."""
    yield f"{'victim':<16}{'kills':>6}{'at work':>9}  running jobs"
    for victim in VICTIMS:
        own = [kill for kill in kills if kill.victim == victim]
        at_work = sum(bool(kill.jobs) for kill in own)
        yield f"{victim:<16}{len(own):>6}{at_work:>9}  {_counted(job for kill in own for job in kill.jobs)}"
    asked = [request for request in users.requests if not request.is_undisturbed]
    for kind in ("experiments", "audits", "releases"):
        own = [request for request in asked if request.kind == kind]
        ends = _counted(request.ended_as if request.answer else "refused by the cap" for request in own)
        yield f"{kind}: {ends}; used up their crashes and were run again: {sum(each.crashed for each in own)}"
    repeated = [request for request in asked if len(request.sent_at) > 1]
    replayed = sum(request.was_replayed for request in repeated)
    yield f"requests repeated under their key: {len(repeated)}, of which {replayed} had already been carried out"
    capped = sum(number < len(kills) for number in users.capped_at.values())
    yield f"ledgers that reached their cap before the last kill: {capped} of {len(users.tables)}"
    lines = [json.loads(line) for line in lab.deployment.log.splitlines() if line.startswith("{")]
    lost = sum("was lost" in line["message"] or "lost its worker" in line["message"] for line in lines)
    yield f"attempts that the workers logged as lost: {lost}"
    yield f"workers that could not start while Postgres was away: {len(lab.exits)}"


def _counted(names):
    return ", ".join(f"{count} {name}" for name, count in Counter(names).most_common()) or "none"
