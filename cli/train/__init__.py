"""The ``cxrtrain`` command.

Each subcommand has a module, but for those that load a run's members, which share `use`. `results` prints a run's
scores. They import training only when called, so that ``--help`` is quick and needs no torch.
"""

import warnings
from typing import Any

import click

from cxrprep.cli.common import Group
from cxrprep.cli.train import check, compare, evaluate, fetch, pretrain, report, run, score, test, use

TRAIN_EXTRA = ("torch", "torchvision", "huggingface_hub", "safetensors", "tomli_w", "onnx", "onnxscript")
_INSTALL = "pip install 'cxrprep[train]', or in a checkout: pip install '.[train]'"


class _Training(Group):
    """Says how to get the libraries that a plain install leaves out, and words warnings plainly."""

    def invoke(self, ctx: click.Context) -> Any:
        warnings.formatwarning = lambda message, *_, **__: (
            f"Warning: {message}\n"
        )  # Without a line of source.
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if (name := (error.name or "").partition(".")[0]) not in TRAIN_EXTRA:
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
    test.test_command,
    score.score,
    evaluate.evaluate,
    compare.compare,
    report.report,
    use.explain,
    use.predict,
    use.export,
    pretrain.pretrain,
    fetch.fetch,
    check.check,
):
    main.add_command(command)
