"""The `shortlist` command. `parser.GROUPS` lists its subcommands, and `main` runs one.

Slow imports, such as scikit-learn, stay inside the commands that need them.
"""

import io
import os
import sys
import warnings

from shortlist import ShortlistError
from shortlist.cli.output import in_flags, say
from shortlist.cli.parser import parse


def main() -> None:
    """Runs the command in `sys.argv`. Exits with 1 after a mistake, and 2 after wrong usage."""
    # A command may also be spelled as its Python call is: set_budget for set-budget.
    words = [*(name.replace("_", "-") for name in sys.argv[1:2]), *sys.argv[2:]]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse(words)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            arguments.run(arguments)
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (ShortlistError, OSError) as error:
        sys.exit(in_flags(f"shortlist: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)
