"""Wherever a `kind` is needed, the error lists the choices."""

import pytest
from pydantic import ValidationError

from steadyfit.base.errors import SpecError
from steadyfit.spec.experiment import Spec
from steadyfit.spec.sweep import SweepSpec, expand

BASE = {"data": {"dataset": "digits"}}
PLACES = {
    "'linear', 'least_squares', 'auto'": lambda value: {"model": value},
    "'halves', 'random', 'removal', 'identical'.": lambda value: {"replicas": {"sampling": value}},
    "'batch', 'group', 'sample'.": lambda value: {"training": {"clipping": value}},
    "'batch', 'group'": lambda value: {"pretrain": {"clipping": value}},
    "'backbone', 'standardize', 'pca'": lambda value: {"data": {"dataset": "digits", "transforms": [value]}},
}


@pytest.mark.parametrize("choices", PLACES)
@pytest.mark.parametrize("value", [{"kind": "forest"}, {"kind": None}, {"type": "forest"}, {}, "forest", 3])
def test_a_kind_that_is_unknown_or_missing(choices, value):
    with pytest.raises(ValidationError) as failure:
        Spec.model_validate(BASE | PLACES[choices](value))
    [error] = failure.value.errors()
    assert f"Choose one of {choices}" in error["msg"]


@pytest.mark.parametrize("grid", [{"training.clipping.max_norm": [1]}, {"training.clipping.kind": ["row"]}])
def test_a_kind_in_a_sweep(grid):
    with pytest.raises(SpecError, match="Choose one of 'batch', 'group', 'sample'"):
        expand(SweepSpec(base=BASE, grid=grid), lambda spec: spec)
