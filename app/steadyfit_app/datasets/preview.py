"""Show how an upload would be read, and keep nothing."""

from contextlib import suppress

from steadyfit.base.errors import DataError
from steadyfit.data.files import Files, TooLargeError
from steadyfit.data.preview import TablePreview, is_table
from steadyfit_app.context import Service
from steadyfit_app.datasets.large import read_large
from steadyfit_app.datasets.reader import read_small
from steadyfit_store.large_uploads import Reading
from steadyfit_store.uploads import storing_files


def preview_upload(service: Service, files: Files, reading: Reading) -> TablePreview | None:
    """Read the files as an upload would. Returns None if they are arrays or images."""
    try:
        if not is_table(files):
            return None
        with suppress(TooLargeError):
            preview = read_small(service.store, files, reading).preview
            if not (preview and preview.is_too_large):
                return preview
        with storing_files(service.store, files) as stored:
            return read_large(service, stored.upload_id, reading).preview
    except DataError as error:
        return TablePreview(error=str(error))
