"""Who holds which token, and what each may do."""

import hashlib
import hmac
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from shortlist.errors import InvalidInput, Unauthenticated


class Role(IntEnum):
    """Each may do all that those before it may."""

    READER = 1
    WRITER = 2
    ADMIN = 3


_ROLES = {role.name.lower(): role for role in Role}


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    pools: frozenset[str] | None = None
    """None means all."""


OWNER = Caller("owner", Role.ADMIN)
"""Whoever reaches a server that has no tokens."""


@dataclass(frozen=True)
class Tokens:
    """Only digests are kept, so no log or error can show a token."""

    holders: tuple[tuple[bytes, Caller], ...] = ()
    shortest: int = 0

    def __bool__(self) -> bool:
        return bool(self.holders)

    def identify(self, authorization: str) -> Caller:
        """From the value of that header. The time taken says nothing about any token."""
        if not self.holders:
            return OWNER
        scheme, _, token = authorization.partition(" ")
        given = _digest(token)
        found = [caller for digest, caller in self.holders if hmac.compare_digest(digest, given)]
        if not found or scheme.lower() != "bearer":
            raise Unauthenticated("the token is missing or wrong. Set SHORTLIST_TOKEN.")
        return found[0]


def read_tokens(file: Path | None, environment: Mapping[str, str]) -> Tokens:
    holders = []
    if file:
        holders += _parse(file.read_text("utf-8-sig"), str(file))
    if text := environment.get("SHORTLIST_TOKENS"):
        holders += _parse(text, "SHORTLIST_TOKENS")
    if token := environment.get("SHORTLIST_TOKEN"):
        holders.append(_holder("admin", {"token": token, "role": "admin"}, "SHORTLIST_TOKEN"))
    if len({token for token, _ in holders}) < len(holders):
        raise InvalidInput("two callers have the same token. Give each its own.")
    shortest = min((len(token) for token, _ in holders), default=0)
    return Tokens(tuple((_digest(token), caller) for token, caller in holders), shortest)


def _parse(text: str, source: str) -> list[tuple[str, Caller]]:
    example = 'For each caller write [NAME], token = "..." and role = "writer", on three lines.'
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = str(error).rpartition("(")[2].rstrip(")")  # the rest may quote a token
        raise InvalidInput(f"{source} is not TOML ({place}). {example}") from None
    # An empty file must not leave the server open.
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise InvalidInput(f"{source} does not list callers. {example}")
    return [_holder(name, table, f"[{name}] in {source}") for name, table in tables.items()]


def _holder(name: str, table: dict[str, Any], source: str) -> tuple[str, Caller]:
    token, role, pools = table.get("token"), str(table.get("role")).lower(), table.get("pools")
    # A misspelt `pools` must not open every pool.
    if table.keys() - {"token", "role", "pools"}:
        raise InvalidInput(f"{source} has a key other than token, role and pools.")
    if not (isinstance(token, str) and token and all("!" <= letter <= "~" for letter in token)):
        raise InvalidInput(
            f"{source} needs a token of printable ASCII, with no space or line break."
        )
    if role not in _ROLES:
        raise InvalidInput(f"{source} needs the role reader, writer or admin.")
    if pools is not None and not (
        isinstance(pools, list) and all(isinstance(pool, str) for pool in pools)
    ):
        raise InvalidInput(f'{source} needs its pools as a list, such as ["tickets"].')
    return token, Caller(name, _ROLES[role], None if pools is None else frozenset(pools))


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
