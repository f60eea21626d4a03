"""The settings of `shortlist serve`. Each is a flag, and a variable of the same name."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from shortlist.errors import InvalidInput
from shortlist.wire.addresses import is_loopback
from shortlist_server.config.access import Tokens, read_tokens

_SHORTEST_TOKEN = 16
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40}


def size(text: str) -> int:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]i?)?b?", text.strip().lower())
    if not parts:
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a size such as 8GB or 512Mi")
    return int(float(parts[1]) * _UNITS[parts[2] or ""])


def _whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"got {text!r}; expected {low} to {high}")
        return int(text)

    return parse


def _one_of(*known: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in known:
            raise argparse.ArgumentTypeError(f"got {text!r}; expected {' or '.join(known)}")
        return text.lower()

    return parse


def _setting(parse: Callable[[str], Any], default: Any, about: str, network: bool = False) -> Any:
    return field(default=default, metadata={"parse": parse, "about": about, "network": network})


_PORT = _whole(0, 65_535)


@dataclass(frozen=True)
class Settings:
    data: Path = _setting(Path, Path("shortlist-data"), "the data folder")
    host: str = _setting(str, "127.0.0.1", "any but loopback needs tokens", True)
    port: int = _setting(_PORT, 50051, "0 takes a free one", True)
    tokens_file: Path | None = _setting(Path, None, "TOML: tokens, roles and pools", True)
    tls_cert: Path | None = _setting(Path, None, "the server's certificate chain, PEM", True)
    tls_key: Path | None = _setting(Path, None, "its private key, PEM", True)
    tls_client_ca: Path | None = _setting(Path, None, "clients need a certificate from it", True)
    metrics_port: int | None = _setting(_PORT, None, "serves /metrics and /healthz", True)
    log_level: str = _setting(
        _one_of("info", "warning", "error"), "info", "info, warning or error", True
    )
    ray: str | None = _setting(str, None, "put the shards on the Ray cluster at this address", True)
    ray_shards: int | None = _setting(_whole(1, 4096), None, "default: one for each node", True)
    ray_cpus: int | None = _setting(_whole(1, 4096), None, "for each; default: its node's", True)
    ray_folder: Path | None = _setting(Path, None, "where nodes can read the data folder", True)
    ray_wait_seconds: int = _setting(
        _whole(1, 1 << 30), 120, "for a shard to start or return", True
    )
    device: str = _setting(_one_of("auto", "cpu", "cuda"), "auto", "auto, cpu or cuda")
    gpu_memory: int | None = _setting(
        size, None, "for rows kept there; default: half of what is free"
    )
    faiss: str = _setting(_one_of("auto", "on", "off"), "auto", "auto is on, except on macOS")
    threads: int | None = _setting(_whole(1, 4096), None, "default: the CPU quota, or all cores")
    memory: int | None = _setting(size, None, "default: the memory quota, or all there is")
    disk_reserve: int = _setting(size, 64 << 20, "free space that only labels and batches may use")
    max_jobs: int = _setting(_whole(1, 16_384), 1024, "selections and searches, running or queued")
    max_uploads: int = _setting(_whole(1, 1 << 20), 8192, "unfinished writes")
    upload_idle_seconds: int = _setting(_whole(1, 1 << 30), 3600, "a silent upload is then dropped")
    grace_seconds: int = _setting(_whole(0, 1 << 30), 20, "for running calls, after SIGTERM")
    embedded: bool = False
    tokens: Tokens = field(default_factory=Tokens, repr=False)


def variable(name: str) -> str:
    return f"SHORTLIST_{name.upper()}"


def parse_settings(arguments: Sequence[str], environment: Mapping[str, str]) -> Settings:
    parser = argparse.ArgumentParser(
        prog="shortlist serve",
        description="Run a server. Each flag is also a variable: --max-jobs is SHORTLIST_MAX_JOBS.",
        epilog="SHORTLIST_TOKEN is one admin token, and SHORTLIST_TOKENS a tokens file's text. "
        "Example: shortlist serve --data ./data --port 50051",
    )
    # Behind `shortlist.open` nothing listens, and the variables may be meant for another server.
    embedded = "--embedded" in arguments
    parser.add_argument("--embedded", action="store_true", help=argparse.SUPPRESS)
    for setting in (each for each in fields(Settings) if each.metadata):
        inherited = environment.get(variable(setting.name))
        if embedded and setting.metadata["network"]:
            inherited = "warning" if setting.name == "log_level" else None
        shown = "" if setting.default is None else f" (default: {setting.default})"
        parser.add_argument(
            "--" + setting.name.replace("_", "-"),
            type=setting.metadata["parse"],
            default=inherited or setting.default,
            help=setting.metadata["about"] + shown,
        )
    given = parser.parse_args(arguments)
    if embedded:
        return Settings(**vars(given))

    settings = Settings(**vars(given), tokens=read_tokens(given.tokens_file, environment))
    if settings.tokens.shortest < _SHORTEST_TOKEN and not is_loopback(settings.host):
        raise InvalidInput(
            f"anyone could reach {settings.host}, so it needs tokens of {_SHORTEST_TOKEN} or more "
            "characters. Pass --tokens-file, or set SHORTLIST_TOKEN to a long secret."
        )
    if settings.ray == "local":  # Ray would start one, which probes cloud addresses
        raise InvalidInput("--ray takes the address of an existing cluster, or auto.")
    tls = settings.tls_cert, settings.tls_key
    if any([*tls, settings.tls_client_ca]) and not all(tls):
        raise InvalidInput("TLS needs both --tls-cert and --tls-key.")
    return settings
