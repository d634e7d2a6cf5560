"""MkDocs hooks: the README is the site's home page, and the command reference is the commands' own help."""

import importlib
import re
from collections.abc import Iterator
from pathlib import Path

import click
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from cxrprep.cli import prep, train

README = Path(__file__).parents[1] / "README.md"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the README as ``index.md``."""
    home = README.read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=home))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point links to the README at the home page, and fill in the public names and the commands' help."""
    markdown = markdown.replace("../README.md", "index.md")
    markdown = re.sub(r"^::: (\S+)$", _with_public_names, markdown, flags=re.MULTILINE)
    return markdown.replace("<!-- help -->", "\n\n".join(_help_sections()))


def _with_public_names(directive: re.Match[str]) -> str:
    """Name the module's members, since mkdocstrings cannot read an ``__all__`` that lazy_loader makes."""
    return (
        f"{directive[0]}\n    options:\n      members: {list(importlib.import_module(directive[1]).__all__)}"
    )


def _help_sections() -> Iterator[str]:
    for program, group in (("cxrprep", prep.main), ("cxrtrain", train.main)):
        parent = click.Context(group, info_name=program, terminal_width=100)
        yield f"## {program}\n\n```text\n{parent.get_help()}\n```"
        for name, command in group.commands.items():
            context = click.Context(command, parent, info_name=name)
            yield f"### {program} {name}\n\n```text\n{context.get_help()}\n```"
