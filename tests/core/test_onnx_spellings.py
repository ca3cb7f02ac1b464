"""The spellings that an ONNX file reads as a category, beside those that steadyfit does."""

import unicodedata
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyfit.data.tables.cells import plain_spelling, tidy
from steadyfit.data.tables.new_rows import encode_new_rows, read_new_cells
from steadyfit.dp.encoding import encode
from steadyfit.exports.graph import Graph
from steadyfit.exports.table_graph import column_inputs, table_features
from steadyfit.exports.terms import OneHot, Text
from steadyfit.spec.columns import Encoding, Feature
from steadyfit.spec.schema import EncodedColumn, PrivateEncoding
from tests.support.exports import run_onnx

each_encoding = pytest.mark.parametrize("kind", ["earlier", "PAC", "everyone"])


def places(features):
    assert features.sum(axis=1).max() <= 1
    return np.where(features.any(axis=1), features.argmax(axis=1), -1).tolist()


def places_in_onnx(categories, texts, kind, missing=()):
    terms, graph = [OneHot(Text("c", missing, kind == "everyone", kind != "earlier"), tuple(categories))], Graph(["c"])
    graph.output(
        "features", table_features(graph, column_inputs(graph, terms), terms, []), np.float64, [len(categories)]
    )
    return places(run_onnx(graph.to_bytes({}), pd.DataFrame({"c": texts}))["features"])


def places_in_steadyfit(categories, texts, kind, missing=()):
    rows = pd.DataFrame({"c": texts, "unused": 1})
    column = {"name": "c", "position": 1, "kind": "category", "categories": categories, "missing": missing}
    table = {"label": Feature(name="y", position=3, kind="label"), "width": 3, "has_header": True}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of unknown categories
        if kind != "everyone":
            return places(
                encode_new_rows(rows, Encoding(features=[Feature(**column)], respells=kind == "PAC", **table))
            )
        encoding = PrivateEncoding(columns=[EncodedColumn(**column)], **table)
        return places(encode(read_new_cells(rows, encoding), encoding))


def assert_read_as(spellings, strangers, kind, missing=()):
    categories, texts = list(spellings), [text for own in spellings.values() for text in own] + strangers
    expected = [place for place, own in enumerate(spellings.values()) for _ in own] + [-1] * len(strangers)
    assert places_in_steadyfit(categories, texts, kind, missing) == expected
    assert places_in_onnx(categories, texts, kind, missing) == expected


@each_encoding
def test_the_usual_other_spellings_of_a_category_match_as_in_steadyfit(kind):
    spellings = {
        "Heart unit": [" Heart unit", "heart  UNIT\t", "Heart\xa0unit", "\ufeffHeart unit.", "hEaRt unit"],
        "Genève": ["GENÈVE", unicodedata.normalize("NFD", "genève")],
        "Straße": ["STRASSE", "straße"],
        "O’Hare-x.": ["o'hare–x", "O’Hare-x"],
        "a|b (c)*": ["A|B (C)*"],
        "True": ["TRUE", "true"],
        "1": ["1.0", "+1", "1,00", "1.", "1e0"],
        "-2.50": ["-2.5", "−2,5", "-2.500"],
        "100000": ["1e+05", "1.0E5"],
        "AA": [" AA"],
        "b .": ["B ."],
        "Aa": ["Aa "],
        "none": ["NONE"],
        "NA": ["NA", "na"],
        "unsure": ["unsure"],
    }
    strangers = ["", "aa", "None", " None", "Unsure", "a", "b (c)", "b ", "1,000", "10", "01x", "Heart unit..", "2.5"]
    assert_read_as(spellings, strangers, kind, ("UNSURE",))


def test_under_everyone_a_number_or_a_time_matches_without_its_padding():
    spellings = {
        "7": ["7", "7.0", "7.00"],
        "7.": [],
        "2024-03-01": ["2024-03-01", "2024-03-01 00:00:00", "2024-03-01 00:00:00.000"],
        "2024-03-01 10:00:00": ["2024-03-01 10:00:00.000"],
        "2024-03-01 10:00:00.5": ["2024-03-01 10:00:00.500"],
        "3 days": ["3 days 00:00:00"],
    }
    assert_read_as(spellings, ["70", "2024-03-01 10:00:000", "2024-03-01 00:00:01"], "everyone")


@each_encoding
def test_booleans_and_codes_match_as_pandas_rewrites_them_unless_the_release_is_an_earlier_one(kind):
    spellings = {"True": ["1", "1.0"], "False": ["0.0"], "007": ["7", "7.0", "07"], "12": ["012"], "03": [], "003": []}
    if kind == "earlier":
        assert_read_as(dict.fromkeys(spellings, ()), [text for own in spellings.values() for text in own], kind)
    else:
        assert_read_as({**spellings, "09": []}, ["3", "70", "9"], kind, ("9",))


_PARTS = [*"aAeE015.,-+ é", "İ", "ß", "²", "None", "NA", "true", "3 days", " 00:00:00"]
_TEXTS = st.lists(st.sampled_from(_PARTS), max_size=4).map("".join)


@each_encoding
@given(st.lists(_TEXTS.map(tidy).filter(bool), min_size=1, max_size=8, unique=True), st.lists(_TEXTS, max_size=30))
@pytest.mark.slow
def test_onnx_finds_each_category_and_none_that_steadyfit_would_not(kind, categories, others):
    categories = (
        [*dict.fromkeys(map(plain_spelling, categories))] if kind == "everyone" else categories
    )  # as a schema has them
    changed = [f"{case(text)}{end}" for text in categories for case in (str.upper, str.lower) for end in [*".0 ", ".0"]]
    texts = categories + changed + others
    ours, theirs = places_in_onnx(categories, texts, kind), places_in_steadyfit(categories, texts, kind)
    assert ours[: len(categories)] == [*range(len(categories))]
    assert all(one in (other, -1) for one, other in zip(ours, theirs, strict=True))
