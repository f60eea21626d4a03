"""`shortlist serve`, and the process behind `shortlist.open`."""

import gc
import os
import sqlite3
import sys

from shortlist.errors import ShortlistError
from shortlist.wire import lifeline
from shortlist_server.config import parse_settings, tune_process
from shortlist_server.process.folder import hold
from shortlist_server.process.monitoring import start_logging


def main() -> int:
    gc.disable()  # until it serves, since collections take a sixth of torch's import
    try:
        settings = parse_settings(sys.argv[1:], os.environ)
        start_logging(settings.log_level)
        hold(settings.data)
        tune_process(settings.threads, settings.faiss)
        from shortlist_server.process.serving import serve  # slow, so only once the lock is ours

        serve(settings)
    except BlockingIOError:
        if not settings.embedded:
            print(f"shortlist: another server is using {settings.data}.", file=sys.stderr)
        return lifeline.EXIT_FOLDER_IN_USE
    except sqlite3.Error as error:
        print(f"shortlist: cannot open the ledger of {settings.data}: {error}.", file=sys.stderr)
        return 1
    except (ShortlistError, OSError, ValueError) as error:
        print(f"shortlist: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # all that was acknowledged is on disk; do not wait for abandoned work
