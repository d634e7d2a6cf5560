"""``cxrtrain fetch``."""

import click

from cxrprep.cli.common import echo_json, json_option
from cxrprep.train.models.designs import IMAGENET


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@json_option
def fetch(names: tuple[str, ...], as_json: bool) -> None:
    """Download starting weights for nodes with no network.

    NAME is resnet18, resnet50, densenet121 or a Hugging Face repository; the default is the three backbones'
    ImageNet weights. They go to the hub's cache, where training finds them. Set HF_HOME to a folder that
    the other nodes can read, or copy a printed file there and give it as --weights.
    """
    from cxrprep.train.models.hub import fetch_weights

    paths = {name: fetch_weights(name) for name in names or IMAGENET}
    if as_json:
        echo_json(paths)
        return
    for name, path in paths.items():
        click.echo(f"{name}\t{path}")
