"""How calls reach a server: the gRPC channel, chunked writes, backups and the embedded server.

An embedded server is one that `shortlist.open` starts on a folder, as a process of its own.
"""

from shortlist.transport.backup import back_up
from shortlist.transport.connection import LEAST_SILENCE, Connection, Remote
from shortlist.transport.embedded import Embedded
from shortlist.transport.security import File, check_token, credentials, is_on
from shortlist.transport.upload import CHUNK_BYTES, OutgoingRows, Upload, sample_rows, write_all

__all__ = [
    "CHUNK_BYTES",
    "LEAST_SILENCE",
    "Connection",
    "Embedded",
    "File",
    "OutgoingRows",
    "Remote",
    "Upload",
    "back_up",
    "check_token",
    "credentials",
    "is_on",
    "sample_rows",
    "write_all",
]
