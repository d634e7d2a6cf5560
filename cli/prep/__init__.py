"""The ``cxrprep`` command.

`download`, `build`, `scan`, `show` and `audit` hold the sub-command of that name, and `store` those that look after a
cache. `text` writes sizes, times and counts.
"""

import click

from cxrprep.cli.common import Group
from cxrprep.cli.prep import audit, build, download, scan, show, store


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="cxrprep")
def main() -> None:
    """Turn chest-imaging datasets into a cache of features for cxrtrain.

    Start with: cxrprep build --source demo
    """


for command in (
    download.download,
    build.build,
    scan.scan,
    store.status,
    store.verify,
    show.show,
    audit.audit,
    store.pack,
    store.gc,
):
    main.add_command(command)
