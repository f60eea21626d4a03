"""How to run the server as a program. The client never imports it, which keeps torch unloaded."""

import sys

from shortlist.errors import Unavailable

# -P keeps a user's own `torch.py` or `random.py` off the server's import path.
SERVER_COMMAND = (sys.executable, "-P", "-m", "shortlist_server")


def require_unix() -> None:
    if sys.platform == "win32":
        raise Unavailable(
            "the server needs Linux or macOS. Run `shortlist serve` there, in WSL or in a "
            "container, and reach it with shortlist.connect(address) or --server ADDRESS."
        )
