"""Options and error handling that both commands share."""

import io
import json
import sys
from pathlib import Path
from typing import Any

import click

from cxrprep.manifests.cores import limit_threads
from cxrprep.manifests.errors import CxrError

cache_option = click.option(
    "--cache",
    type=click.Path(path_type=Path),
    envvar="CXRPREP_CACHE",
    default="cxr-cache",
    help="The cache folder, or a pack.  [default: $CXRPREP_CACHE, else cxr-cache]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class Group(click.Group):
    """Reports what the user can put right as one message, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the sub-command."""
        if isinstance(sys.stdout, io.TextIOWrapper):  # As stderr does, for file names that are not UTF-8.
            sys.stdout.reconfigure(errors="backslashreplace")
        limit_threads()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of stdout has gone.
        except (CxrError, OSError) as error:
            raise click.ClickException(str(error)) from error


def echo_json(value: Any) -> None:
    """Print a result for a script to read."""
    click.echo(json.dumps(value, indent=2, default=str))
