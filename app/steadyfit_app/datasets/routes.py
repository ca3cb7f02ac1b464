"""Upload and list data sets."""

from typing import Annotated

from fastapi import APIRouter, File, Form, Response, UploadFile

from steadyfit.data.npz import read_npz
from steadyfit.errors import FieldError
from steadyfit_app import limits
from steadyfit_app.context import TheService
from steadyfit_app.datasets.views import Dataset, DatasetName, show_dataset
from steadyfit_app.pages import DEFAULT_LIMIT, Limit, NameCursor, Page, cut_page
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_store.datasets import NAME, add_dataset, dataset_names

router = APIRouter(prefix="/v1/datasets", tags=["data sets"])

_NAME_RULE = "up to 100 ASCII letters, digits, dots, hyphens and underscores, starting with a letter or digit"
_FILE = (
    "An `.npz` file with `x_train`, `y_train`, `x_test` and `y_test`, or with `x` and `y` to be split; "
    "`x_public` and `y_public` are optional. uint8 arrays of 3 or 4 dimensions are images."
)


@router.post("", status_code=201, responses=problem_responses(409, 507))
def upload_dataset(
    name: Annotated[str, Form(description=f"What specs will call it: {_NAME_RULE}.", examples=["my-data"])],
    file: Annotated[UploadFile, File(description=_FILE)],
    service: TheService,
    response: Response,
) -> Dataset:
    """Check and store a data set. It never changes afterwards, so a name is taken until it is deleted."""
    if not NAME.fullmatch(name):
        error = FieldError(("name",), f"Use {_NAME_RULE}.")
        raise Refusal(422, "invalid_request", str(error), [error])
    if not add_dataset(service.store, name, read_npz(file.file, limits.UNPACKED_BYTES)):
        raise Refusal(409, "name_taken", f"There is already a data set {name!r}. Choose another name.")
    response.headers["Location"] = f"{router.prefix}/{name}"
    return get_dataset(name, service)


@router.get("")
def list_datasets(service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NameCursor = None) -> Page[Dataset]:
    """The built-in and uploaded data sets, by name."""
    with service.store.database.reading() as session:
        names, following = cut_page([name for name in dataset_names(session) if name > (cursor or "")], limit, str)
        return Page(items=[show_dataset(session, name) for name in names], next=following)


@router.get("/{name}", responses=problem_responses(404))
def get_dataset(name: DatasetName, service: TheService) -> Dataset:
    """One data set's size, shape and classes."""
    with service.store.database.reading() as session:
        return show_dataset(session, name)
