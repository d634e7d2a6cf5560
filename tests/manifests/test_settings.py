from dataclasses import dataclass

import pytest

from cxrprep.manifests.errors import InputError
from cxrprep.manifests.settings import make_settings
from cxrprep.train.runs.config import make_config, read_toml


@dataclass(frozen=True)
class Settings:
    epochs: int = 1
    rate: float = 0.1
    flip: bool = True
    hidden: tuple[int, ...] = (1,)
    weights: str = ""


def test_typed_text_and_toml_values_give_the_same_settings():
    typed = {"epochs": "3", "rate": "1", "flip": "False", "hidden": "30, 20", "weights": "none"}
    written = {"epochs": 3, "rate": 1, "flip": False, "hidden": [30, 20], "weights": "none"}

    assert repr(make_settings(Settings, typed)) == repr(make_settings(Settings, written))
    assert make_settings(Settings, typed) == Settings(3, 1.0, False, (30, 20), "none")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epoch": "3"}, "Did you mean epochs"),
        ({"epochs": "2.5"}, "epochs must be a whole number"),
        ({"epochs": True}, "epochs must be a whole number"),
        ({"rate": "0,1"}, "rate must be a number"),
        ({"rate": "nan"}, "rate must be a number"),
        ({"flip": "maybe"}, "flip must be true or false"),
        ({"weights": ["a"]}, "weights must be text"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(InputError, match=message):
        make_settings(Settings, values)


def test_later_layers_win_name_by_name():
    config = make_config(
        {"folds": 3, "settings": {"a": 1, "b": 1}}, {"datasets": "own", "settings": {"b": 2}}
    )

    assert (config.folds, config.datasets, config.settings) == (3, ("own",), {"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("text", "message"),
    [("format = 99", "run format 99"), ("folds = ", "not TOML"), ("epochs = 3", r"under \[settings\]")],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)

    with pytest.raises(InputError, match=message):
        make_config(read_toml(tmp_path / "run.toml"))


def test_a_file_from_notepad_names_its_splits_from_its_own_folder(tmp_path):
    (tmp_path / "run.toml").write_bytes(b'\xef\xbb\xbfsplits = "lists.csv"\r\n')

    assert read_toml(tmp_path / "run.toml") == {"splits": str(tmp_path / "lists.csv")}
