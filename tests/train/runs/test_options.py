"""Each sub-command of ``cxrtrain`` has one function, which takes its options as keywords."""

import inspect
from pathlib import Path

import click
import pytest

import cxrprep
from cxrprep import train
from cxrprep.cli.train import main
from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import field_names
from cxrprep.train import Config
from cxrprep.train.networks.settings import PretrainSettings
from cxrprep.train.runs.options import resolve_config

FUNCTIONS = {"test": "add_test", "run": "train"}
RENAMED = {
    "dataset": "datasets",
    "name": "names",
    "format": "formats",
    "finding": "findings",
    "class": "label",
}
"""Options that may be repeated, and a word that Python keeps for itself."""


def keywords(command):
    """Each option as it is typed, but for those that only choose what is printed."""
    options = [param for param in main.commands[command].params if isinstance(param, click.Option)]
    firsts = [next(flag for flag in option.opts if flag.startswith("--")) for option in options]
    return {flag[2:].replace("-", "_") for flag in firsts} - {"json", "t_tests"}


@pytest.mark.parametrize("command", sorted(main.commands.keys() - {"run"}))
def test_a_function_has_every_option_of_its_command(command):
    name = FUNCTIONS.get(command, command)
    function = getattr(cxrprep if name in ("predict", "explain", "export") else train, name)
    taken = {*inspect.signature(function).parameters, *field_names(PretrainSettings) * (name == "pretrain")}

    assert {each for each in keywords(command) if not {each, RENAMED.get(each)} & taken} == set()


def test_train_takes_every_option_of_run():
    others = keywords("run") - inspect.signature(train.train).parameters.keys() - {"preset", "dry_run"}

    assert resolve_config(None, dict.fromkeys(others)) == Config()


def test_options_may_be_written_as_they_are_typed_and_win_over_a_file(tmp_path):
    (file := tmp_path / "a.toml").write_text(
        'folds = 3\nseed = 4\nfeature_keys = ["cxr-1"]\n[settings]\nepochs = 9'
    )
    options = {"dataset": "mine", "where": "view=PA,AP", "splits": Path("lists"), "feature": "mapping=inside"}

    assert resolve_config(file, options | {"folds": 2, "epochs": 1, "set": "keep=last"}) == Config(
        datasets=("mine",),
        where=("view=PA,AP",),
        splits="lists",
        folds=2,
        seed=4,
        features={"mapping": "inside"},
        settings={"epochs": 1, "keep": "last"},
    )


def test_a_config_may_name_one_dataset_as_text():
    given = Config(datasets="mine", feature_keys=("cxr-1",), settings={"epochs": 2})

    assert resolve_config(given, {"set": {"keep": "last"}}) == Config(
        datasets=("mine",), feature_keys=("cxr-1",), settings={"epochs": 2, "keep": "last"}
    )


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        (None, {"epoch": 3}, "Did you mean epochs"),
        (None, {"preset": "does-mf-help"}, "run_preset"),
        (None, {"dataset": "a", "datasets": "b"}, "one option"),
        (None, {"set": "keep"}, "NAME=VALUE"),
        ("dssae", {}, "model="),
    ],
)
def test_a_wrong_call_is_explained(config, options, message):
    with pytest.raises(InputError, match=message):
        train.train(config, **options)
