"""The ``cxrtrain`` command."""

from typing import Any

import click

from cxrprep.cli.common import Group
from cxrprep.cli.train import fetch, pretrain, results, run, use

_EXTRA = ("torch", "torchvision", "huggingface_hub", "safetensors", "tomli_w", "onnx", "onnxscript")
_INSTALL = "pip install 'cxrprep[train]', or in a checkout: pip install '.[train]'"


class _Training(Group):
    """Says how to get the libraries that a plain install leaves out."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if (name := (error.name or "").partition(".")[0]) not in _EXTRA:
                raise
            raise click.ClickException(
                f"cxrtrain needs {name}, which comes with the train extra.\nGet it with: {_INSTALL}"
            ) from error


@click.group(
    cls=_Training,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog=f"These need the train extra: {_INSTALL}",
)
@click.version_option(package_name="cxrprep")
def main() -> None:
    """Train, score and explain classifiers from a cache that cxrprep built.

    Start with: cxrtrain run
    """


for command in (
    run.run,
    results.evaluate,
    results.compare,
    results.report,
    use.explain,
    use.predict,
    use.export,
    pretrain.pretrain,
    fetch.fetch,
):
    main.add_command(command)
