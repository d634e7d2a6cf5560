"""The user's own code, named as ``file.py:name`` or ``package.module:name``.

Only what the user names in a command or a call is loaded. Nothing that a cache or a run stores is ever passed here.
"""

import hashlib
import importlib
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.fingerprints import FILE_MODULE, Fingerprint
from cxrprep.manifests.settings import suggest

Code = str | Callable[..., Any]
"""A reference, or the function itself."""

_FIRST_FINGERPRINTS: dict[Any, str] = {}
"""Of what each file defines, taken before it was called: it may fill a table of its own as it runs."""


def is_reference(value: object) -> bool:
    """Say whether ``value`` is text that names the user's code, and not one of our own names."""
    return isinstance(value, str) and (":" in value or value.endswith(".py"))


def load(reference: str, folder: Path | None = None) -> Any:
    """Return the function or class that ``file.py:name`` or ``package.module:name`` names.

    A file is run once for each content that it has, and may import the files beside it. A module is looked for among
    the installed ones, and then in ``folder``, by default the current one.

    Raises
    ------
    InputError
        If the file, module or name does not exist, or the code fails as it is imported.
    """
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"Name your own code as FILE.py:NAME or PACKAGE.MODULE:NAME; got {reference!r}.")
    is_file = place.endswith(".py")
    if is_file and not Path(place).expanduser().is_file():
        raise InputError(f"There is no file {place}, which {reference} names.")
    if not is_file and not re.fullmatch(r"\w+(\.\w+)*", place):
        raise InputError(f"{place} is neither a file that ends in .py nor the name of a module.")
    try:
        module = _run_file(Path(place).expanduser().resolve()) if is_file else _import_module(place, folder)
    except (Exception, SystemExit) as error:
        raise InputError(f"{place} could not be imported: {describe_failure(error)}") from error
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if _is_defined_in(value, module)]
        raise InputError(f"{place} has nothing called {name}. {suggest(name, defined)}")
    found = getattr(module, name)
    if not callable(found):
        raise InputError(f"{reference} must be a function or a class, but is of type {type(found).__name__}.")
    if is_file and (module.__name__, name) not in _FIRST_FINGERPRINTS:
        _FIRST_FINGERPRINTS[module.__name__, name] = Fingerprint(found).digest
    return found


def fingerprint(code: Any) -> str:
    """Return 16 hex digits that change when a function or class does, given itself or by reference.

    They cover its code and all that it uses of the user's own: other functions and classes, in any file, and the values
    of globals, defaults and closures. Comments, layout, unrelated code and the file's name and place do not count.
    Nor do the insides of installed libraries, or files that the code opens while it runs.
    """
    found = load(code) if isinstance(code, str) else code
    module, name = sys.modules.get(getattr(found, "__module__", "")), getattr(found, "__name__", "")
    if module and getattr(module, name, None) is found and (module.__name__, name) in _FIRST_FINGERPRINTS:
        return _FIRST_FINGERPRINTS[module.__name__, name]
    return Fingerprint(found).digest


def absolute(code: Code) -> str:
    """Return what names the same code from any folder. A function given itself has ``FILE.py`` for its place."""
    if not isinstance(code, str):
        return f"FILE.py:{name_of(code)}"
    place, _, name = code.rpartition(":")
    return f"{Path(place).expanduser().absolute()}:{name}" if place.endswith(".py") else code


def name_of(code: Any) -> str:
    """Return the bare name of a reference, function, class, partial function or callable object."""
    if isinstance(code, str):
        return code.rpartition(":")[2]
    code = getattr(code, "func", code)
    return str(getattr(code, "__name__", type(code).__name__))


def describe_failure(error: BaseException) -> str:
    """Return an error of the user's code in one line, with the last line of theirs that it passed through."""
    text = f"{type(error).__name__}: {' '.join(str(error).split())}"
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Fingerprint.is_users(frame.f_globals.get("__name__", ""))
    ]
    return text + "".join(places[-1:])


def _is_defined_in(value: object, module: ModuleType) -> bool:
    return callable(value) and getattr(value, "__module__", None) == module.__name__


def _search_also(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # Last, so that a stray file never hides an installed package.
    importlib.invalidate_caches()


def _import_module(name: str, folder: Path | None) -> ModuleType:
    _search_also(folder or Path.cwd())
    return importlib.import_module(name)


def _run_file(path: Path) -> ModuleType:
    """Run a file from its text: Python's cached bytecode can miss an edit made within the same second."""
    text = path.read_bytes()
    name = FILE_MODULE + hashlib.sha256(bytes(path) + text).hexdigest()[:16]
    if name not in sys.modules:
        _search_also(path.parent)
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(text, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
