"""Reaching a server, and the calls that are not about one pool."""

import os
import uuid
import warnings
from pathlib import Path
from typing import Literal

import pyarrow as pa

from shortlist import transport
from shortlist.errors import Timeout, Unavailable
from shortlist.inputs import as_integer, as_text, user_call
from shortlist.pool import Pool
from shortlist.results import Strategy, read_status, read_strategy
from shortlist.transport import LEAST_SILENCE, Connection, Embedded, File, Remote
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.columns import read_table

_RETRY_SECONDS = 60.0


class Service:
    """A server. Threads may share it. Close it, or use it in a `with` block."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @user_call
    def create_pool(
        self,
        name: str,
        budget: int | None = None,
        metric: Literal["euclidean", "cosine"] = "euclidean",
        task: Literal["multiclass", "multilabel"] = "multiclass",
    ) -> Pool:
        """Returns the pool if it exists with this metric and task. `budget` applies at creation."""
        request = pb.CreatePoolRequest(
            pool=as_text(name, "name"),
            budget=None if budget is None else as_integer(budget, "budget"),
            metric=as_text(metric, "metric"),
            task=as_text(task, "task"),
        )
        described = self._connection.call("CreatePool", request)
        if budget is not None and budget != (stored := read_status(described).budget):
            existing = "no budget" if stored is None else f"budget={stored}"
            warnings.warn(
                f"the pool {name!r} exists with {existing}, so budget={budget} was ignored. "
                "Change it with set_budget.",
                stacklevel=3,
            )
        return Pool(self._connection, described)

    @user_call
    def pool(self, name: str) -> Pool:
        request = pb.PoolRequest(pool=as_text(name, "name"))
        return Pool(self._connection, self._connection.call("GetPool", request))

    def pools(self) -> list[Pool]:
        """In order of name."""
        reply = self._connection.call("ListPools", pb.ListPoolsRequest())
        return [Pool(self._connection, pool) for pool in reply.pools]

    @user_call
    def delete_pool(self, name: str) -> None:
        """Removes a pool with its samples, models, labels and batches."""
        request = pb.DeletePoolRequest(pool=as_text(name, "name"), request_id=uuid.uuid4().hex)
        self._connection.call("DeletePool", request)

    def strategies(self) -> dict[str, Strategy]:
        """Each strategy's needs and options, by name."""
        reply = self._connection.call("ListStrategies", pb.ListStrategiesRequest())
        return {strategy.name: read_strategy(strategy) for strategy in reply.strategies}

    @user_call
    def backup(self, folder: str | os.PathLike[str]) -> int:
        """Copies all pools, as of one moment, into a new data folder here. Returns its bytes."""
        return transport.back_up(self._connection, Path(folder).expanduser().resolve())

    def check(self) -> pa.Table:
        """Reads all data again. `pool`, `model`, `file` and `problem`; no rows if all is sound."""
        return read_table(self._connection.call("Check", pb.CheckRequest()))


@user_call
def connect(
    address: str | None = None,
    token: str | None = None,
    *,
    timeout: float = 10.0,
    retry_for: float = _RETRY_SECONDS,
    tls: bool | None = None,
    ca_cert: File = None,
    client_cert: File = None,
    client_key: File = None,
    encrypted_link: bool = False,
) -> Service:
    """Connects to a running server, waiting up to `timeout` seconds for it.

    The defaults are `SHORTLIST_SERVER` (or else localhost:50051) and `SHORTLIST_TOKEN`. Later
    calls ride out an outage of `retry_for` seconds.

    `tls=True` trusts the public authorities, `ca_cert` names a PEM file of your own, and the next
    two are for mutual TLS. Without TLS a token leaves this machine only with `encrypted_link`,
    which says that a mesh, VPN or tunnel encrypts the way. These five are also variables, such as
    `SHORTLIST_CA_CERT`.
    """
    address = as_text(address or os.environ.get("SHORTLIST_SERVER") or "localhost:50051", "address")
    credentials = transport.credentials(tls, ca_cert, client_cert, client_key)
    if token := token or os.environ.get("SHORTLIST_TOKEN"):
        encrypted = credentials or encrypted_link or transport.is_on("SHORTLIST_ENCRYPTED_LINK")
        transport.check_token(token, address, bool(encrypted))
    connection = Connection(Remote(address), token, retry_for, credentials)
    return _wait_for_server(connection, timeout, remote=True)


def open(folder: str | os.PathLike[str]) -> Service:
    """Starts a server on `folder`, or attaches to the one that holds it.

    A server started this way ends when the last process that opened the folder closes it or dies.
    """
    endpoint = Embedded(Path(folder).expanduser().resolve())
    return _wait_for_server(
        Connection(endpoint, None, _RETRY_SECONDS), _RETRY_SECONDS, remote=False
    )


def _wait_for_server(connection: Connection, timeout: float, remote: bool) -> Service:
    """Makes a first call, so that a wrong address or token fails here and not later."""
    try:
        limit = timeout + LEAST_SILENCE if remote else None
        connection.call("ListStrategies", pb.ListStrategiesRequest(), limit, timeout)
    except BaseException as error:
        connection.close()
        if isinstance(error, Timeout):
            raise Unavailable(f"the server did not answer within {timeout:g} seconds.") from None
        raise
    return Service(connection)
