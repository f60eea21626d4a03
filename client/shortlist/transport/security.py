"""How a connection is encrypted, and when a token may travel on it."""

import os
from pathlib import Path

import grpc

from shortlist.errors import InvalidInput
from shortlist.wire.addresses import is_local

File = str | os.PathLike[str] | None


def credentials(
    tls: bool | None, ca_cert: File, client_cert: File, client_key: File
) -> grpc.ChannelCredentials | None:
    """The TLS settings from these arguments and their variables, or None for clear text."""
    if tls is False:
        if ca_cert or client_cert or client_key:
            raise InvalidInput("got certificates, but tls=False. Leave out one or the other.")
        return None
    given = {"ca_cert": ca_cert, "client_key": client_key, "client_cert": client_cert}
    authority, key, chain = (_pem(name, file) for name, file in given.items())
    if bool(key) != bool(chain):
        raise InvalidInput("mutual TLS needs both client_cert and client_key.")
    if tls or authority or key or is_on("SHORTLIST_TLS"):
        return grpc.ssl_channel_credentials(authority, key, chain)
    return None


def check_token(token: str, address: str, encrypted: bool) -> None:
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput("the token must be printable ASCII. Does it end in a line break?")
    if not (encrypted or is_local(address)):
        raise InvalidInput(
            f"the token would travel to {address} in clear text. Pass tls=True or ca_cert=; or, "
            "if a mesh, VPN or tunnel encrypts the way, encrypted_link=True."
        )


def is_on(variable: str) -> bool:
    value = os.environ.get(variable, "").lower()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise InvalidInput(f"{variable} is {value!r}; expected 1 or 0.")
    return value in ("1", "true", "yes", "on")


def _pem(name: str, file: File) -> bytes | None:
    if not (file := file or os.environ.get(f"SHORTLIST_{name.upper()}")):
        return None
    try:
        text = Path(file).expanduser().read_bytes()
    except OSError as error:  # the message omits `file`, which may be a key passed by mistake
        raise InvalidInput(f"cannot read the file given as {name}: {error.strerror}.") from None
    if b"-----BEGIN" not in text:
        raise InvalidInput(f"{name} is {file}, which is not in PEM format.")
    return text
