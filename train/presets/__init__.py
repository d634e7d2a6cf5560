"""Experiments kept as data: each TOML file here lists the runs of a paper's tables, and its published figures."""

from pathlib import Path

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
