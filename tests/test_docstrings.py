"""Every public name can be used from its docstring, and every example in the source runs."""

import doctest
import importlib
import inspect
import pkgutil
import shutil

import pytest

import cxrprep
from cxrprep.pipeline.build import Job, build
from cxrprep.train import Config, train

MODULES = [module.name for module in pkgutil.walk_packages(cxrprep.__path__, "cxrprep.")]
PUBLIC = [
    "cxrprep",
    "cxrprep.manifests",
    "cxrprep.cache",
    "cxrprep.pipeline",
    "cxrprep.pipeline.build",
    "cxrprep.pipeline.features.pzm",
    "cxrprep.pipeline.features.variants",
    "cxrprep.pipeline.phantoms",
    "cxrprep.pipeline.resize",
    "cxrprep.train",
]


def has_examples(name):
    return ">>>" in inspect.getsource(importlib.import_module(name))


@pytest.fixture(scope="module")
def examples_folder(tmp_path_factory):
    """What examples may use: ``cxr-cache`` with the dataset ``demo``, its run ``runs/demo``, and ``chest.dcm``."""
    folder = tmp_path_factory.mktemp("examples")
    cache, images = folder / "cxr-cache", folder / "data/demo"
    build(Job(source="demo", root=images, cache=cache, workers=1))
    train(Config(model="moments-logistic", folds=2), cache, folder / "runs/demo", device="cpu")
    shutil.copy(images / "normal/phantom00-1.dcm", folder / "chest.dcm")
    return folder


def test_every_example_runs(examples_folder, monkeypatch):
    monkeypatch.chdir(examples_folder)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

    results = {
        name: doctest.testmod(importlib.import_module(name), optionflags=flags)
        for name in filter(has_examples, MODULES)
    }

    assert [name for name, result in results.items() if result.failed or not result.attempted] == []


def sections_needed(thing):
    if inspect.isclass(thing):
        return [] if issubclass(thing, Exception) else ["Examples"]
    signature = inspect.signature(thing)
    takes = signature.parameters.keys() - {"self", "cls"}
    return ["Parameters"] * bool(takes) + ["Returns|Yields"] * (
        signature.return_annotation not in (None, "None")
    )


@pytest.mark.parametrize("module", PUBLIC)
def test_public_names_describe_their_parameters_and_results(module):
    module = importlib.import_module(module)
    things = {name: getattr(module, name) for name in module.__all__}
    needed = {
        name: sections_needed(thing) + ["Examples"] * inspect.isfunction(thing)
        for name, thing in things.items()
        if callable(thing)
    }
    for name, kind in list(things.items()):
        for method, function in vars(kind).items() if inspect.isclass(kind) else ():
            if inspect.isfunction(function := getattr(function, "__func__", function)) and method[0] != "_":
                things[f"{name}.{method}"], needed[f"{name}.{method}"] = function, sections_needed(function)

    lacking = [
        (name, section)
        for name, sections in needed.items()
        for section in sections
        if not any(
            f"{title}\n{'-' * len(title)}" in (inspect.getdoc(things[name]) or "")
            for title in section.split("|")
        )
    ]
    assert lacking == []
