"""The commands that protect a server's data."""

import sys
from pathlib import Path

from shortlist import Service
from shortlist.cli.common import Arguments, command, done, flag, show


@command(flag("folder", type=Path, help="a new folder on this machine"))
def backup(service: Service, arguments: Arguments) -> None:
    """copy a live server's data into a new data folder"""
    size = service.backup(arguments.folder)
    text = f"Wrote {size / 1e6:,.1f} MB to {arguments.folder}. To restore, serve that folder."
    done(arguments, text, bytes=size, folder=arguments.folder)


@command()
def check(service: Service, arguments: Arguments) -> None:
    """verify every segment's checksum and the ledger's sums"""
    problems = service.check()
    if len(problems) or arguments.json:
        show(problems, arguments)
    else:
        print(f"The ledger and {int(problems.schema.metadata[b'segments']):,} segments are sound.")
    if len(problems):
        sys.exit(1)
