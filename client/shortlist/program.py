"""The server as a program. The client starts it and never imports it."""

import sys

# -P keeps a user's own `torch.py` or `random.py` off the server's import path.
SERVER_COMMAND = (sys.executable, "-P", "-m", "shortlist_server")
