"""Run the doctor's checks, in order."""

from contextlib import closing
from functools import partial

from steadyfit_cli.doctor import files, machine, servers, work
from steadyfit_cli.doctor.report import Report
from steadyfit_store.database import Database
from steadyfit_store.settings import Settings
from steadyfit_store.store import open_artifacts

_DATABASE_CHECKS = ("files", "releases", "workers", "queue", "tokens")


def examine() -> bool:
    """Run every check, print a line for each, and tell whether none failed."""
    report = Report()
    if report.check("settings", machine.check_settings):
        _examine_deployment(report, Settings())
    else:
        report.skip("The settings must be right first.", "home", "database", "broker", "artifacts", *_DATABASE_CHECKS)
    report.check("torch", machine.check_torch, may_be_slow=True)
    return report.is_healthy


def _examine_deployment(report: Report, settings: Settings) -> None:
    """Check the home and the servers, and then what the database holds if it can be read."""
    report.check("home", partial(machine.check_home, settings))
    has_database = report.check("database", partial(servers.check_database, settings))
    report.check("broker", partial(servers.check_broker, settings))
    has_artifacts = report.check("artifacts", partial(servers.check_artifacts, settings))
    url = servers.existing_database(settings) if has_database else None
    if url is None:
        return report.skip("There is no database to read.", *_DATABASE_CHECKS)
    with closing(Database(url)) as database:
        if has_artifacts:
            artifacts = open_artifacts(settings)
            report.check("files", partial(files.check_files, database, artifacts), may_be_slow=True)
            report.check("releases", partial(files.check_releases, database, artifacts), may_be_slow=True)
        else:
            report.skip("The artifacts must be usable first.", "files", "releases")
        report.check("workers", partial(work.check_workers, database, settings))
        report.check("queue", partial(work.check_queue, database, settings))
        report.check("tokens", partial(work.check_tokens, database, settings))
    return None
