"""What the classifier and the regressor share: fitting by the `auto` recipe, and the release's file."""

import os
import warnings
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.atomic import write_atomically
from steadyfit.base.chunks import chunked
from steadyfit.base.randomness import Randomness, SecretRandomness, SeededRandomness
from steadyfit.data.dataset import Examples
from steadyfit.data.raw import RawColumns
from steadyfit.dp.auto import fit_auto
from steadyfit.dp.budget import Budget, PublicFacts
from steadyfit.dp.curator import Curator
from steadyfit.dp.model import AutoModel
from steadyfit.estimators.certificate import certify_fit
from steadyfit.estimators.errors import DataValueError, InputValueError, NotFittedError, as_value_errors
from steadyfit.estimators.inputs import Matrix, as_matrix, input_width, read_new_inputs, read_training_inputs
from steadyfit.estimators.targets import Classes
from steadyfit.exports.scorecard import scorecard_fault, scorecard_of
from steadyfit.exports.scorecard_csv import scorecard_csv
from steadyfit.releases.auto_file import read_auto, write_auto
from steadyfit.releases.certificate import Certificate
from steadyfit.releases.file import Inputs, Manifest, not_a_release, read_release
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.schema import PrivateEncoding

Seed = int | np.random.RandomState | np.random.Generator | None
_ROWS_AT_ONCE = 8192


class PrivateEstimator(BaseEstimator):  # type: ignore[misc]
    """An (ε, δ)-private model. Once fitted, it holds what its release's file does, and the names of X's columns."""

    epsilon: float
    delta: float
    random_state: Seed
    certificate_: Certificate
    n_features_in_: int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a release's file, in place of any that is there. Raises `InputError`."""
        _write(path, self._release_bytes())

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model as an ONNX file, in place of any that is there. Raises `InputError`."""
        from steadyfit.exports.onnx import onnx_bytes  # only this needs onnx, which takes time to import

        _write(path, onnx_bytes(*self._release()))

    def to_scorecard(self, path: str | os.PathLike[str]) -> None:
        """Write a table's model as a CSV file of points, in place of any that is there. Raises `InputError`."""
        manifest, tensors = self._release()
        if fault := scorecard_fault(manifest):
            raise InputValueError(fault)
        _write(path, scorecard_csv(scorecard_of(manifest, tensors)).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the estimator of a file from `save`, or of a release of `auto` on a table or on arrays.

        Nothing in the file is run or unpickled. Raises `DataError`.
        """
        with as_value_errors():
            manifest, tensors = read_release(Path(path).expanduser())
            try:
                model = read_auto(manifest, tensors)
            except (KeyError, ValueError) as error:
                raise not_a_release(path, error) from None
        if model is None:
            held = "images or transforms" if manifest.model.kind == "auto" else f"a `{manifest.model.kind}` model"
            raise DataValueError(
                f"{path} is a release of {held}, for which torch is needed. Use steadyfit.load_release."
            )
        certificate = manifest.certificate
        estimator = cls(epsilon=certificate.epsilon, delta=certificate.delta)
        if is_classifier(estimator) != bool(manifest.labels):
            what, other = ("class", "PrivateClassifier") if manifest.labels else ("number", "PrivateRegressor")
            raise DataValueError(f"The model in {path} predicts a {what}. Use {other}.load.")
        estimator._keep(model, Classes(manifest.labels, manifest.label_type), certificate, manifest.input_shape)
        if isinstance(encoding := model.features, PrivateEncoding) and encoding.has_header:
            estimator._keep_names([column.name for column in encoding.columns])
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(
        self,
        matrix: Matrix,
        y: Array,
        label_name: str,
        classes: Classes,
        target_range: tuple[float, float] | None = None,
    ) -> None:
        """Spend the budget on these rows. `y` [rows] holds class numbers, or a regression's targets."""
        entry, randomness, is_seeded = self._privacy(), self._randomness(), self.random_state is not None
        inputs = read_training_inputs(matrix, label_name, classes.names)
        facts = PublicFacts(inputs.schema, inputs.x.shape[1], len(classes.names), target_range=target_range)
        curator = Curator(Examples(inputs.x, y, inputs.raw), None, randomness)
        fit = fit_auto(curator, facts, Budget.of(*entry.target, facts))
        certificate = certify_fit(fit, entry, facts, classes.names, is_seeded)
        self._keep(fit.model, classes, certificate, fit.model.weight.shape[1:], is_seeded)
        self._keep_names([*matrix.columns] if isinstance(matrix, pd.DataFrame) else [])
        for warning in fit.warnings:
            warnings.warn(warning, stacklevel=3)

    def _outputs(self, rows: Any) -> Floats:
        """Return the logits [n, classes], or the standardized predictions [n, 1]."""
        self._check_fitted()
        with as_value_errors():
            matrix = as_matrix(rows, self._row_shape)
            inputs = read_new_inputs(matrix, self._model, type(self).__name__)
        outputs = np.empty((len(matrix), len(self._model.bias)))
        for some in chunked(np.arange(len(matrix)), _ROWS_AT_ONCE):
            outputs[some] = self._model.outputs(inputs.take(some) if isinstance(inputs, RawColumns) else inputs[some])
        return outputs

    def _release_bytes(self) -> bytes:
        self._check_fitted()
        if self._is_seeded:
            raise InputValueError(
                "This model was fitted with a random_state, from which anyone could compute its noise and take it "
                "away. To save a model, fit it with random_state=None."
            )
        inputs, classes = Inputs(self._row_shape), self._classes
        return write_auto(self._model, classes.names, inputs, self.certificate_, classes.type)

    def _release(self) -> tuple[Manifest, dict[str, Array]]:
        """Return what `read_release` finds in the file that `save` writes."""
        with TemporaryDirectory() as folder:
            (path := Path(folder, "release")).write_bytes(self._release_bytes())
            return read_release(path)

    def _keep(
        self,
        model: AutoModel,
        classes: Classes,
        certificate: Certificate,
        row_shape: tuple[int, ...],
        is_seeded: bool = False,
    ) -> None:
        self._model, self._classes, self._row_shape, self._is_seeded = model, classes, row_shape, is_seeded
        self.certificate_, self.n_features_in_ = certificate, input_width(model)
        if classes.names:
            self.classes_ = classes.values()

    def _keep_names(self, names: list[Any]) -> None:
        """As scikit-learn does, keep the columns' names if there is one of text for each."""
        if len(names) == self.n_features_in_ and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit` first, or `load` a file.")

    def _privacy(self) -> Privacy:
        fields = {"epsilon": self.epsilon, "delta": self.delta}
        plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in fields.items()}
        try:
            return Privacy.model_validate({"protects": "everyone", **plain})
        except ValidationError as failure:
            error = failure.errors()[0]
            name = str(error["loc"][0])
            raise InputValueError(f"{name}={fields[name]!r} cannot be used. {error['msg']}") from None

    def _randomness(self) -> Randomness:
        seed = self.random_state
        if seed is None:
            return SecretRandomness()
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(8))
        if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
            raise InputValueError(
                f"random_state={seed!r} cannot be used. Leave it None; or in a test, give a whole number from 0."
            )
        return SeededRandomness(int(seed), "release")


def _write(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        write_atomically(Path(path).expanduser().resolve(), content)
    except (OSError, ValueError) as error:
        raise InputValueError(f"Cannot write {path}: {error}. Give the name of a file that can be.") from None
