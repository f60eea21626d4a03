"""A data folder as it is at one moment, read while writes go on."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import xxhash

from shortlist.wire.layout import LEDGER_FILE, SEGMENTS_DIRECTORY
from shortlist_server.store.ledger import Ledger

_PIECE_BYTES = 1 << 20


@dataclass(frozen=True)
class Piece:
    path: str
    data: bytes = b""
    damaged: bool = False
    """Said after the file's last bytes."""


def pieces(ledger: Ledger, check: Callable[[int], None]) -> Iterator[Piece]:
    """The ledger first. `check` is told how much memory its copy will take."""
    with ExitStack() as pinned:
        check(2 * ledger.size())
        with ledger.frozen() as image:
            listed, files = dict(ledger.run("SELECT file, checksum FROM segments")), {}
            for name in listed:  # an open file can be read after a merge has deleted it
                with suppress(FileNotFoundError):
                    files[name] = pinned.enter_context(
                        (ledger.segments_directory / name).open("rb")
                    )
        for start in range(0, len(image), _PIECE_BYTES):
            yield Piece(LEDGER_FILE, image[start : start + _PIECE_BYTES])
        del image

        for name, checksum in listed.items():
            path, digest = f"{SEGMENTS_DIRECTORY}/{name}", xxhash.xxh3_64()
            if name in files:
                with files[name] as file, suppress(OSError):
                    while data := file.read(_PIECE_BYTES):
                        digest.update(data)
                        yield Piece(path, data)
            if digest.hexdigest() != checksum:
                yield Piece(path, damaged=True)
