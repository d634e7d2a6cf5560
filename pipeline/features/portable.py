"""The user's function in a form that reaches a worker as the very code that was fingerprinted."""

import contextlib
import functools
import pickle
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cxrprep.manifests import user_code
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.fingerprints import Fingerprint


class CodeUnavailableError(InputError):
    """A worker cannot get the user's code. No image is at fault, so the build stops."""


class PortableFunction:
    """A function that was named, which each worker loads and checks; or given itself, which is sent by value."""

    def __init__(self, given: user_code.Code) -> None:
        self.function = user_code.load(given) if isinstance(given, str) else given
        self.fingerprint = user_code.fingerprint(self.function)
        self.name = user_code.name_of(given)
        self._reference = user_code.absolute(given) if isinstance(given, str) else ""
        self._folder = Path.cwd()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the function."""
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._reference:
            return functools.partial, (
                _call,
                self.name,
                _load,
                (self._reference, self._folder, self.fingerprint),
            )
        return functools.partial, (_call, self.name, pickle.loads, (self._pickled,))

    @functools.cached_property
    def _pickled(self) -> bytes:
        """The function with all that it uses of the user's modules, which a worker may lack or find edited."""
        import cloudpickle

        names = Fingerprint(self.function).modules - cloudpickle.list_registry_pickle_by_value()
        with contextlib.ExitStack() as stack:
            for module in (sys.modules[name] for name in names if Fingerprint.is_users(name)):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            try:
                return bytes(cloudpickle.dumps(self.function))
            except Exception as error:
                raise InputError(
                    f"{self.name} cannot be sent to workers ({error}). {_remedy(self.name)}"
                ) from error


def _remedy(name: str) -> str:
    return f"Name it as FILE.py:{name}, in a file that all workers can read, or build with one worker."


def _load(reference: str, folder: Path, fingerprint: str) -> Callable[..., Any]:
    function = user_code.load(reference, folder)
    if user_code.fingerprint(function) != fingerprint:
        raise CodeUnavailableError(
            f"A worker on {platform.node()} finds other code at {reference} than the build began with. "
            "It was edited since, or draws random numbers as it is imported, or the workers need a restart."
        )
    return function


@functools.lru_cache(maxsize=16)
def _restored(name: str, restore: Callable[..., Any], state: tuple[Any, ...]) -> Callable[..., Any]:
    try:
        return restore(*state)
    except CodeUnavailableError:
        raise
    except Exception as error:
        raise CodeUnavailableError(
            f"A worker on {platform.node()} cannot load {name} ({error}). {_remedy(name)}"
        ) from error


def _call(
    name: str, restore: Callable[..., Any], state: tuple[Any, ...], /, *arguments: Any, **keywords: Any
) -> Any:
    """Restore the function only when it is used, so that a failure is the task's error and not Dask's."""
    return _restored(name, restore, state)(*arguments, **keywords)
