"""A data folder as it is at one moment, read while writes go on."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash

from shortlist.wire.layout import LEDGER_FILE, SEGMENTS_DIRECTORY
from shortlist_server.store.ledger import Ledger

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class FileChunk:
    path: str
    data: bytes = b""
    damaged: bool = False
    """Set on a file's last chunk if the file failed its checksum."""


def backup_chunks(ledger: Ledger) -> Iterator[FileChunk]:
    """The ledger first. Its copy waits in the temporary folder, since the data disk may be full."""
    with ExitStack() as pinned:
        copy = Path(pinned.enter_context(tempfile.TemporaryDirectory()), LEDGER_FILE)
        with ledger.copied_to(copy):
            listed, files = dict(ledger.run("SELECT file, checksum FROM segments")), {}
            for name in listed:  # an open file can be read after a merge has deleted it
                with suppress(FileNotFoundError):
                    files[name] = pinned.enter_context(
                        (ledger.segments_directory / name).open("rb")
                    )
        with copy.open("rb") as file:
            copy.unlink()
            while data := file.read(_CHUNK_BYTES):
                yield FileChunk(LEDGER_FILE, data)

        for name, checksum in listed.items():
            path, digest = f"{SEGMENTS_DIRECTORY}/{name}", xxhash.xxh3_64()
            if name in files:
                with files[name] as file, suppress(OSError):
                    while data := file.read(_CHUNK_BYTES):
                        digest.update(data)
                        yield FileChunk(path, data)
            if digest.hexdigest() != checksum:
                yield FileChunk(path, damaged=True)
