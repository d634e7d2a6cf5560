"""``cxrtrain fetch``."""

import click

from cxrprep.cli.common import echo_json, json_option


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@json_option
def fetch(names: tuple[str, ...], as_json: bool) -> None:
    """Download starting weights for nodes with no network.

    NAME is a backbone, googlenet or a Hugging Face repository; the default is all that the presets start
    from. They go where training finds them: under HF_HOME, and GoogLeNet's under TORCH_HOME. Set both to
    folders that the other nodes can read, or copy a printed file there and give it as --weights.
    """
    from cxrprep.train.models import fetching

    paths = fetching.fetch(*names)
    if as_json:
        echo_json(paths)
        return
    for name, path in paths.items():
        click.echo(f"{name}\t{path}")
