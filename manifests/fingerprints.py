"""A hash of a live function or class, and of everything of the user's own that it reaches."""

import ast
import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import itertools
import linecache
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

FILE_MODULE = "cxrprep_user_"
"""How the module of a file that was named by its path begins."""

_PLAIN = (type(None), bool, int, float, complex, str, range, type(...))
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


class Fingerprint:
    """Walks what is in memory, not the files: they may have been edited since they were imported.

    Attributes
    ----------
    digest : str
        Sixteen hex digits.
    modules : set of str
        The user's modules that were reached.
    """

    def __init__(self, code: Any) -> None:
        self.modules: set[str] = set()
        self._package = str(getattr(getattr(code, "func", code), "__module__", "")).partition(".")[0]
        self._open: list[int] = []
        self._done: dict[int, tuple[Any, str]] = {}
        self.digest = self._hash(code)[:16]

    @staticmethod
    def is_users(module: str) -> bool:
        """Say whether an imported module is neither ours, nor Python's, nor an installed library's."""
        if module == "__main__" or module.startswith(FILE_MODULE):
            return True
        found = sys.modules.get(module)
        place = getattr(found, "__file__", None) or next(iter(getattr(found, "__path__", ())), None)
        return module.partition(".")[0] != "cxrprep" and place is not None and not _is_installed(place)

    def _follows(self, module: str | None) -> bool:
        """Say whether a module's code counts. The named function's own package does, even if it is installed."""
        if module not in sys.modules:  # Made by exec, or sent by value from another process.
            return True
        package = module.partition(".")[0]
        if self.is_users(module) or (package == self._package and package not in sys.stdlib_module_names):
            self.modules.add(module)
            return True
        return False

    def _hash(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) in self._open:
            return f"cycle {self._open[::-1].index(id(value))}"
        if id(value) not in self._done:
            self._open.append(id(value))
            parts = (
                value if isinstance(value, bytes) else repr([*map(self._hash, self._parts(value))]).encode()
            )
            self._open.pop()
            self._done[id(value)] = (
                value,
                hashlib.sha256(parts).hexdigest(),
            )  # Kept, so that its id is not reused.
        return self._done[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        """Return what a value is made of."""
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *value]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self._hash, value))]
        if kind is dict:
            return ["dict", *value.items()]
        if isinstance(value, ModuleType):
            return ["module", _contents(vars(value)) if self._follows(value.__name__) else value.__name__]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, CodeType):
            return [
                value.co_code,
                value.co_consts,
                value.co_names,
                value.co_varnames,
                value.co_exceptiontable,
            ]
        with contextlib.suppress(Exception):  # Such as an open file or a lock, which holds no result.
            if hasattr(value, "__wrapped__"):  # A static method, or a cached or compiled function.
                return [kind, value.__wrapped__]
            if hasattr(value, "detach"):  # A tensor's pickle holds its address.
                return [kind, str(value.dtype), value.detach().cpu().double().numpy()]
            reduced = value.__reduce_ex__(4)
            if isinstance(reduced, str):
                return [kind, reduced]
            return [kind, *(list(part) if isinstance(part, Iterator) else part for part in reduced)]
        return [kind, getattr(value, "pattern", None), getattr(value, "__dict__", None)]

    def _function(self, function: FunctionType) -> list[Any]:
        closure = []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # Not yet assigned.
                closure.append(cell.cell_contents)
        module = function.__globals__.get("__name__")
        if not self._follows(module):
            return [
                str(module).partition(".")[0],
                function.__name__,
                closure if "<" in function.__code__.co_qualname else [],
            ]
        text = _source(function.__code__, function.__globals__) or function.__code__
        return [
            text,
            function.__defaults__,
            function.__kwdefaults__,
            closure,
            self._used(function),
            vars(function),
        ]

    def _used(self, function: FunctionType) -> list[Any]:
        """Return the globals that a function reads. Of a module that it only takes attributes of, return those."""
        codes, namespace = list(_nested(function.__code__)), function.__globals__
        pairs = (pair for code in codes for pair in itertools.pairwise(_steps(code)))
        reads = {
            (step.argval, after.opname in _ATTRIBUTE_READS) for step, after in pairs if step.opname in _READS
        }
        if reads & {("globals", False), ("eval", False)}:
            return [_contents(namespace)]
        used = [namespace[name] for name, dotted in sorted(reads) if name in namespace and not dotted]
        owners = [namespace[name] for name, dotted in sorted(reads) if name in namespace and dotted]
        owners += self._imported(codes, namespace)
        names, seen = sorted({name for code in codes for name in code.co_names}), set()
        for owner in owners:  # It grows: `package.module.name` is followed a step at a time.
            if not (isinstance(owner, ModuleType) and self._follows(owner.__name__)):
                used.append(owner)
            elif owner.__name__ not in seen:
                seen.add(owner.__name__)
                with contextlib.suppress(ImportError):  # A lazy module imports what it is asked for.
                    owners += [getattr(owner, name) for name in names if hasattr(owner, name)]
        return used

    def _imported(self, codes: list[CodeType], namespace: Mapping[str, Any]) -> Iterator[ModuleType]:
        """Yield the user's modules that a function imports in its body. No library is imported to find out."""
        for code in codes:
            steps = _steps(code)
            for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname != "IMPORT_NAME":
                    continue
                with contextlib.suppress(Exception):  # The function will report it, if it gets that far.
                    name = importlib.util.resolve_name(
                        "." * level.argval + step.argval, namespace.get("__package__")
                    )
                    top = name.partition(".")[0]
                    spec = importlib.util.find_spec(top)
                    place = spec and (
                        spec.origin
                        if spec.has_location
                        else next(iter(spec.submodule_search_locations or ()), None)
                    )
                    if top != "cxrprep" and place and (top == self._package or not _is_installed(place)):
                        yield importlib.import_module(top)
                        yield __import__(name, fromlist=members.argval or ["__name__"])

    def _class(self, cls: type) -> list[Any]:
        if not self._follows(cls.__module__):
            return [cls.__module__.partition(".")[0], cls.__name__]
        members = {
            name: value
            for name, value in sorted(vars(cls).items())
            if name != "_abc_impl" and (not name.startswith("__") or _is_written(value))
        }
        fields = getattr(cls, "__dataclass_fields__", {}).values()
        defaults = [(field.name, field.default, field.default_factory) for field in fields]
        return [cls.__name__, cls.__bases__, members, defaults]


def _contents(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: namespace[name] for name in sorted(namespace) if not name.startswith("__")}


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _is_written(value: Any) -> bool:
    """Say whether a special method was written in its class, and not generated as a dataclass's are."""
    value = inspect.unwrap(value) if inspect.isroutine(value) else None
    return isinstance(value, FunctionType) and "__create_fn__" not in value.__code__.co_qualname


@functools.cache
def _is_installed(place: str) -> bool:
    folders = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), *site.getsitepackages()]
    path = Path(place).resolve()
    return "site-packages" in path.parts or any(
        path.is_relative_to(Path(folder).resolve()) for folder in folders
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _source(code: CodeType, namespace: dict[str, Any]) -> str | None:
    """Return a function's text in standard layout, which all Pythons share, if that is what it was compiled from."""
    linecache.checkcache(code.co_filename)
    compiled, texts = _definitions("".join(linecache.getlines(code.co_filename, namespace)))
    return texts.get((code.co_firstlineno, code.co_name)) if code in compiled else None


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> tuple[list[CodeType], dict[tuple[int, str], str]]:
    """Return the code in a file's text, and each function's own text by its first line and name."""
    try:
        tree = ast.parse(text)
        compiled = list(_nested(compile(tree, "", "exec")))
    except (SyntaxError, ValueError):
        return [], {}
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    texts = {}
    for node in functions:
        first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        texts[first_line, node.name] = ast.unparse(node)
    return compiled, texts
