"""The flags of `shortlist serve`."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

from shortlist.wire.addresses import is_loopback


@dataclass(frozen=True)
class Settings:
    data: Path
    host: str
    port: int
    device: str
    embedded: bool
    token: str | None


def parse_settings() -> Settings:
    parser = argparse.ArgumentParser(
        prog="shortlist serve",
        description="Run a server. If SHORTLIST_TOKEN is set, clients must send that token.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--data", type=Path, default="shortlist-data", help="the data folder")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs a token")
    parser.add_argument("--port", type=int, default=50051, help="0 takes a free one")
    parser.add_argument(
        "--device", choices=["auto", "cpu", "cuda"], default="auto", help="for the arithmetic"
    )
    parser.add_argument("--embedded", action="store_true", help=argparse.SUPPRESS)
    settings = Settings(
        **vars(parser.parse_args()), token=os.environ.get("SHORTLIST_TOKEN") or None
    )
    if not 0 <= settings.port < 1 << 16:
        parser.error(f"--port is {settings.port}; expected 0 to 65535.")
    if not settings.token and not is_loopback(settings.host):
        parser.error(f"anyone could reach {settings.host}. Set SHORTLIST_TOKEN to a long secret.")
    return settings
