"""How a run names the user's own model: ``NAME@FINGERPRINT``, from which nothing can be imported."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from cxrprep.manifests import user_code
from cxrprep.manifests.errors import CxrError, InputError

Code = str | Callable[..., Any]
"""A function ``make(num_classes)`` or a `Learner` class: itself, or as ``file.py:name`` or ``package.module:name``."""

_STORED = re.compile(r"\w*@[0-9a-f]*")


def is_code(model: object) -> bool:
    """Tell whether a model is given as the user's code."""
    return callable(model) or user_code.is_reference(model)


def is_stored_name(model: object) -> bool:
    """Tell whether a model's name stands for the user's code."""
    return isinstance(model, str) and _STORED.fullmatch(model) is not None


def stored_name(code: Code) -> str:
    """Return the name that a run keeps. It changes when the code does, and not when its file is moved."""
    return bare_name(code) + user_code.fingerprint(code)


def without_references(values: Any) -> Any:
    """Return a file's values with each ``model`` that refers to code replaced by a name that cannot be imported."""
    if isinstance(values, list):
        return [without_references(value) for value in values]
    if not isinstance(values, dict):
        return values
    return {
        name: bare_name(value) if name == "model" and is_code(value) else without_references(value)
        for name, value in values.items()
    }


def missing_code(stored: str) -> InputError:
    """Return the error for a model whose code the user has not named."""
    name = stored.partition("@")[0]
    return InputError(
        f"The model is your own code, {name}, which is never imported because a file names it. "
        f"Name it again: --model FILE.py:{name}, or model= in Python."
    )


def require_same_code(stored: str, code: Code) -> None:
    """Refuse code that is not what a run was trained with."""
    if not is_stored_name(stored):
        raise InputError(f"This run's model is {stored}, which needs none of your code. Leave out --model.")
    if not is_code(code):
        raise missing_code(stored)
    if (given := stored_name(code)).partition("@")[2] != stored.partition("@")[2]:
        raise InputError(
            f"The run was trained with {stored}, and this code is {given}: it has changed, or is another "
            "model. Name the code as it was, or train again."
        )


@contextlib.contextmanager
def reporting_failures(model: object) -> Iterator[None]:
    """Turn what a user's own model raises into one message, with the line of their code."""
    try:
        yield
    except Exception as error:
        if isinstance(error, CxrError | OSError) or not is_stored_name(model):
            raise
        name = str(model).partition("@")[0]
        raise InputError(f"{name} failed with {user_code.describe_failure(error)}") from error


def bare_name(code: Code) -> str:
    """Return the stored name without its fingerprint, which is all that is kept of code that a file names."""
    return re.sub(r"\W", "", user_code.name_of(code)) + "@"
