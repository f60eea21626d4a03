"""`shortlist serve`, and the process behind `shortlist.open`."""

import fcntl
import logging
import os
import sqlite3
import sys

from shortlist.errors import ShortlistError
from shortlist.wire import lifeline
from shortlist_server.process.settings import parse_settings
from shortlist_server.process.tuning import tune_process


def main() -> int:
    settings = parse_settings()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)
    try:
        settings.data.mkdir(parents=True, exist_ok=True)
        lock = os.open(settings.data / lifeline.LOCK_FILE, os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        tune_process()
        from shortlist_server.process.serving import serve  # slow, so only once the lock is ours

        serve(settings)
    except BlockingIOError:
        if not settings.embedded:
            print(f"shortlist: another server is using {settings.data}.", file=sys.stderr)
        return lifeline.EXIT_FOLDER_IN_USE
    except (ShortlistError, OSError, ValueError, sqlite3.Error) as error:
        print(f"shortlist: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # all that was acknowledged is on disk; do not wait for abandoned work
