"""The user's own function as a feature."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cxrprep.cache.recipes import VARIANT_SUFFIX, Setting
from cxrprep.manifests import user_code
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import convert, suggest
from cxrprep.pipeline.features import FEATURES
from cxrprep.pipeline.features.cxr import to_levels
from cxrprep.pipeline.features.portable import CodeUnavailableError, PortableFunction
from cxrprep.pipeline.readers.options import View

_RESERVED = (*FEATURES, "manifest")  # A Zarr pack keeps the manifest among the features.
_KINDS = {kind.__name__: kind for kind in (bool, int, float, str)}
_ROUNDING = 0.5 / 255
"""How far outside [0, 1] a picture's values may stray."""


def feature_name(given: user_code.Code) -> str:
    """Return the name that a feature is cached under: one of ours as it is, or the user's function's."""
    if isinstance(given, str) and not user_code.is_reference(given):
        return given
    name = user_code.name_of(given).lower()
    if name in _RESERVED:
        raise InputError(
            f"{name} is a name that cxrprep uses. Give your function another, such as my_{name}."
        )
    if name.endswith(VARIANT_SUFFIX):
        raise InputError(f"Names that end in {VARIANT_SUFFIX} are for --robust. Give {name} another.")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InputError(
            "A feature is called after its function, whose name must start with a letter and go on with letters, "
            f"digits and _; got {name!r}. Name it as FILE.py:NAME, or give a function made with def."
        )
    return name


@dataclass(frozen=True, kw_only=True)
class UserFeature:
    """``function(image, **arguments)``, of the grey picture at ``size`` pixels."""

    revision: ClassVar[int] = 1
    name: str
    function: Callable[..., Any]
    fingerprint: str
    size: int
    arguments: Mapping[str, Setting]
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, given: user_code.Code, size: int, values: Mapping[str, Setting]) -> Self:
        """Load a function, and try it on a synthetic chest to learn the shape and type of its rows."""
        from cxrprep.pipeline.phantoms import phantom
        from cxrprep.pipeline.resize import resize

        name, function = feature_name(given), PortableFunction(given)
        settable = _settable(function.function)
        for key in values.keys() - {*settable, "size"}:
            raise InputError(
                f"{name} has no setting {key!r}. {suggest(key, dict.fromkeys([*settable, 'size']))}"
            )
        arguments = {
            key: _typed(f"{name}.{key}", values.get(key, p.default), p) for key, p in settable.items()
        }
        if "size" not in settable:
            size = convert(f"{name}.size", values.get("size", size), int)
        side = View(size=size).size
        trial = resize(phantom(np.random.default_rng(0)), (side, side)).clip(0, 1)
        try:
            row = _row(name, function, trial, arguments)
        except InputError as error:
            raise InputError(f"On a synthetic chest of {side} x {side} pixels, {error}") from error
        return cls(
            name=name,
            function=function,
            fingerprint=function.fingerprint,
            size=size,
            arguments=arguments,
            shape=row.shape,
            dtype=row.dtype.name,
        )

    @property
    def settings(self) -> dict[str, Setting]:
        """What the recipe records. The arguments have their full names, since one may be called ``size``."""
        return {"size": self.size} | {f"{self.name}.{key}": value for key, value in self.arguments.items()}

    @property
    def view(self) -> View:
        """The whole picture, at the cached size."""
        return View(size=self.size)

    def compute(self, plane: NDArray[np.float32], seed: int) -> NDArray[Any]:
        """Return the function's result as it is cached."""
        row = _row(self.name, self.function, plane, self.arguments)
        if (row.shape, row.dtype.name) != (self.shape, self.dtype):
            raise InputError(
                f"{self.name} must give the same shape and type for every image, "
                f"but gave {row.dtype} {row.shape} after {self.dtype} {self.shape}."
            )
        return row


def _settable(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters after the image whose default is a number, text or a truth."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:  # Written in C.
        return {}
    return {
        p.name: p for p in parameters if type(p.default) in _KINDS.values() and p.kind != p.POSITIONAL_ONLY
    }


def _typed(name: str, value: Setting, parameter: inspect.Parameter) -> Setting:
    if value == parameter.default or str(value) == str(parameter.default):
        return parameter.default
    annotated = _KINDS.get(getattr(parameter.annotation, "__name__", str(parameter.annotation)))
    kind = annotated or type(parameter.default)
    if kind is int and not annotated:  # Whoever writes sigma=1 also means to allow 1.5.
        number = convert(name, value, float)
        return int(number) if number.is_integer() else number
    return convert(name, value, kind)


def _row(
    name: str, function: Callable[..., Any], plane: NDArray[np.float32], arguments: Mapping[str, Setting]
) -> NDArray[Any]:
    """Call the function. A picture becomes uint8, and any other array float32."""
    try:
        result = function(plane.copy(), **arguments)
        row = np.atleast_1d(np.asarray(result))
    except CodeUnavailableError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{name} raised {user_code.describe_failure(error)}") from error
    if row.dtype.kind not in "buif" or not row.size:
        given = f"{row.dtype} {row.shape}" if isinstance(result, np.ndarray) else f"{result!r:.60}"
        raise InputError(f"{name} must return an array of real numbers, but gave {given}.")
    if not np.isfinite(numbers := row.astype(np.float32)).all():
        raise InputError(f"{name} gave NaN or infinity.")
    if row.ndim == 3 and row.shape[:2] == plane.shape != row.shape[1:]:  # scikit-image puts channels last.
        row, numbers = np.moveaxis(row, 2, 0), np.moveaxis(numbers, 2, 0)
    if row.ndim > 3 or row.shape[-2:] != plane.shape:
        return numbers
    if row.dtype == np.uint8:
        return row
    if numbers.min() < -_ROUNDING or numbers.max() > 1 + _ROUNDING:
        raise InputError(
            f"{name} gave a picture with values from {numbers.min():.3g} to {numbers.max():.3g}. "
            "Scale or clip it into [0, 1], or return uint8."
        )
    return to_levels(numbers)
