import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import steadyfit

pytestmark = pytest.mark.servers


def table(name, rows, header="who;age;[b]town\x1b;ref;y\n"):
    lines = [f"p{row // 4};{20 + row % 7},5;{'ab'[row % 2]};{row};{'no' if row % 3 else 'yes'}\n" for row in rows]
    Path(name).write_text(header + "".join(lines))
    return name


def test_every_field_of_an_upload_reaches_the_service_and_each_column_is_shown(cli, client):
    Path("columns.yaml").write_text("ref: ignored\nage: {mean: 40, std: 12}")
    done = cli(
        *("upload", table("train.csv", range(200)), "--name", "visits", "--label", -1, "--person", "who", "--header"),
        *("--test-file", table("test.csv", range(200, 240)), "--public-file", table("public.csv", range(240, 260))),
        *("--columns", "columns.yaml"),
    )
    assert "200 training, 40 test, 20 public persons 50" in done.words
    assert [column.kind for column in client.dataset("visits").columns] == [
        *("person", "number", "category", "ignored", "label")
    ]
    for text in [
        "who person",
        "age number mean 40, std 12",
        "[b]town",
        "category a, b",
        "ref ignored",
        "label no, yes",
    ]:
        assert text in done.words
    assert "\x1b" not in done.output
    assert cli("datasets", "visits").stdout == done.stdout
    cli("init", "sweep.yaml", "--dataset", "visits", "--sweep")
    assert client.dry_run("sweep.yaml")[0].spec.data.validation_size == 10


def test_what_comes_from_private_rows_is_marked_and_a_bad_table_gets_its_cause(cli, client):
    done = cli(
        "upload", table("no header.csv", range(60), ""), "--no-header", "--label", 5, "--columns", '{"1": "ignored"}'
    )
    assert all(
        text in done.words for text in ["data set no-header", "header none", "2* number", "gives those no protection"]
    )
    assert all(note in done.words for note in client.dataset("no-header").notes)
    assert "already" in cli("upload", "no header.csv", "--no-header", "--label", 5, status=3).stderr
    assert "'z'" in cli("upload", table("bad.csv", range(60)), "--label", "z", status=2).stderr
    assert client.upload("bad.csv", label=5, columns={1: "ignored"}).columns[0].kind == "ignored"


def archive(name, spoil=bytes):
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(name, "w") as packed:
        for number in range(20):
            png = io.BytesIO()
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(png, "PNG")
            packed.writestr(f"{['cat', 'dog'][number % 2]}/{number}.png", spoil(png.getvalue()))
    return name


def test_upload_waits_until_an_archive_is_decoded_and_fails_with_it(cli, client):
    assert "classes 2: cat, dog" in cli("upload", archive("pets.zip")).words
    failed = cli("upload", archive("cut.zip", lambda png: png[:100]), status=1)
    with pytest.raises(steadyfit.WorkError) as cause:
        client.wait(client.dataset("cut"))
    assert cause.value.work.error.detail in failed.stderr
    assert "cut failed images" in cli("datasets").words
