"""Experiments kept as data: each TOML file here lists the runs of a paper's tables, and its published figures.

`preset` reads one, and `row_settings` deals its settings out. `experiment` trains its runs, `paper_tables` sets their
results beside the published ones, and `paper_figures` draws them.
"""

from pathlib import Path

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
