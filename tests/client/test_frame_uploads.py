"""Data frames and regression targets, through the client and the commands."""

import numpy as np
import pytest

import steadyfit
from tests.core.test_frames import mixed
from tests.core.test_targets import HOMES
from tests.support.tables import as_csv, read

pytestmark = pytest.mark.servers


def test_frames_and_a_path_are_uploaded_as_three_files_would_be(client, tmp_path):
    (public := tmp_path / "public.csv").write_bytes(as_csv(mixed(30, 2)))
    fields = {"label": 7, "task": "regression"}
    shown = client.upload(mixed(), name="frames", test_file=mixed(20, 1), public_file=public, **fields)
    files = {"test_file": as_csv(mixed(20, 1)), "public_file": public.read_bytes()}
    expected = read(as_csv(mixed()), header=True, **files, **fields).info
    assert (shown.sha256, shown.target) == (expected.sha256, expected.target.model_dump(exclude={"range"}))


def test_what_cannot_be_uploaded_is_refused_before_anything_is_sent(nowhere):
    with steadyfit.Client(nowhere) as client:
        with pytest.raises(steadyfit.InputError, match="Give it a name"):
            client.upload(HOMES, label="price")
        with pytest.raises(steadyfit.InputError, match=r"^file: .* type NoneType"):
            client.upload(None)
        with pytest.raises(steadyfit.InputError, match=r"^test_file: .* type ndarray"):
            client.upload(HOMES, name="homes", test_file=np.ones(3))
        with pytest.raises(steadyfit.SpecError, match="Send that with `upload`"):
            client.submit({"data": {"dataset": HOMES}})


def test_the_commands_take_and_show_the_task(cli):
    HOMES.to_csv("homes.csv", index=False)
    done = cli("upload", "homes.csv", "--name", "priced-homes", "--label", "price", "--task", "regression")
    assert all(text in done.words for text in ["task regression", "from private rows", "price* label mean"])
    assert "table regression" in cli("datasets").words.partition("priced-homes")[2]
