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
    """A connection to a server, from `open` or `connect`.

    Threads may share it. Close it when done, or use it in a `with` block.

    Besides the errors that it lists, any call here or on a `Pool` may raise `InvalidInput`,
    `Unauthenticated`, `PermissionDenied`, `LimitExceeded`, `Unavailable` or `ServerError`.
    """

    def __init__(self, connection: Connection) -> None:
        """@private"""
        self._connection = connection

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection. Its pools can no longer be used.

        A server that `open` started ends too, unless something else still has its folder open.
        """
        self._connection.close()

    @user_call
    def create_pool(
        self,
        name: str,
        budget: int | None = None,
        metric: Literal["euclidean", "cosine"] = "euclidean",
        task: Literal["multiclass", "multilabel"] = "multiclass",
    ) -> Pool:
        """Creates a pool, or returns the existing one if it has this metric and task.

        Args:
            name: 1 to 256 characters.
            budget: How many samples may be handed out for labeling. The default is no limit. An
                existing pool keeps its budget, with a warning if this one differs.
            metric: "euclidean" (the default), or "cosine", which scales every embedding to
                length 1.
            task: "multiclass" (the default), with one class for each sample. Or "multilabel",
                with lists of classes as labels and sigmoid outputs as probabilities.

        Returns:
            The pool.

        Raises:
            Conflict: The pool exists with another metric or task.

        Example:
            >>> service.create_pool("photos", budget=5000, metric="cosine")
            Pool('photos', metric='cosine', task='multiclass')
        """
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
        """Finds an existing pool.

        Args:
            name: The pool's name.

        Returns:
            The pool.

        Raises:
            NotFound: There is no such pool.
        """
        request = pb.PoolRequest(pool=as_text(name, "name"))
        return Pool(self._connection, self._connection.call("GetPool", request))

    def pools(self) -> list[Pool]:
        """Lists the pools.

        Returns:
            Every pool that your token may see, in order of name.
        """
        reply = self._connection.call("ListPools", pb.ListPoolsRequest())
        return [Pool(self._connection, pool) for pool in reply.pools]

    @user_call
    def delete_pool(self, name: str) -> None:
        """Removes a pool with its samples, models, labels and batches. It needs the admin role.

        Args:
            name: The pool's name.

        Raises:
            NotFound: There is no such pool.
        """
        request = pb.DeletePoolRequest(pool=as_text(name, "name"), request_id=uuid.uuid4().hex)
        self._connection.call("DeletePool", request)

    def strategies(self) -> dict[str, Strategy]:
        """Lists the strategies that `Pool.select` can use.

        Returns:
            Each strategy's summary, needs and options, by its name.

        Example:
            >>> service.strategies()["margin"].needs
            ['probabilities']
        """
        reply = self._connection.call("ListStrategies", pb.ListStrategiesRequest())
        return {strategy.name: read_strategy(strategy) for strategy in reply.strategies}

    @user_call
    def backup(self, folder: str | os.PathLike[str]) -> int:
        """Copies all pools, as of one moment, into a new data folder. It needs the admin role.

        Other clients can keep writing meanwhile. To restore, open or serve the new folder.

        Args:
            folder: A folder on this machine that is empty or does not exist yet.

        Returns:
            How many bytes were written.

        Raises:
            InvalidInput: The folder is not empty.
            Damaged: Some of the server's files are damaged. The backup is still written, and
                holds every label.
        """
        return transport.back_up(self._connection, Path(folder).expanduser().resolve())

    def check(self) -> pa.Table:
        """Reads all stored data again to look for damage. It needs the admin role.

        Returns:
            A row for each problem, with the columns `pool`, `model`, `file` and `problem`. There
            are no rows if all is sound.
        """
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
    """Connects to a running server, such as one from `shortlist serve`.

    The last five arguments default to variables: `SHORTLIST_TLS`, `SHORTLIST_CA_CERT`,
    `SHORTLIST_CLIENT_CERT`, `SHORTLIST_CLIENT_KEY` and `SHORTLIST_ENCRYPTED_LINK`.

    Args:
        address: "HOST:PORT". The default is `SHORTLIST_SERVER`, or else "localhost:50051".
        token: The secret that a shared server asks for. The default is `SHORTLIST_TOKEN`.
        timeout: Seconds to wait for the server now, 10 by default.
        retry_for: Seconds for which later calls retry while the server is away, as in a
            restart. The default is 60.
        tls: True uses TLS, trusting the public authorities. False never uses it. By default it
            is used if any certificate is given.
        ca_cert: A PEM file with the authority to trust instead of the public ones.
        client_cert: A PEM file with your certificate, for mutual TLS.
        client_key: A PEM file with that certificate's private key.
        encrypted_link: True says that a mesh, VPN or tunnel encrypts the connection. Without
            this or TLS, a token is sent only to this machine.

    Returns:
        The service. Close it when done, or use it in a `with` block.

    Raises:
        Unavailable: No server answered within `timeout`.
        Unauthenticated: The token is missing or wrong.
        InvalidInput: The token would leave this machine unencrypted, or a certificate cannot be
            read.

    Example:
        ```python
        with shortlist.connect("shortlist.internal:50051", token, ca_cert="ca.pem") as service:
            print(service.pool("pets").status())
        ```
    """
    address = as_text(address or os.environ.get("SHORTLIST_SERVER") or "localhost:50051", "address")
    credentials = transport.credentials(tls, ca_cert, client_cert, client_key)
    if token := token or os.environ.get("SHORTLIST_TOKEN"):
        encrypted = credentials or encrypted_link or transport.is_on("SHORTLIST_ENCRYPTED_LINK")
        transport.check_token(token, address, bool(encrypted))
    connection = Connection(Remote(address), token, retry_for, credentials)
    return _wait_for_server(connection, timeout, remote=True)


def open(folder: str | os.PathLike[str]) -> Service:
    """Starts a server on a data folder, or attaches to the one that already holds it.

    A server started this way is a process of its own, and logs to `server.log` in the folder. It
    is started again if it is killed, and ends when the last process that opened the folder closes
    it or dies.

    Args:
        folder: Where the data is kept. It is created if need be.

    Returns:
        The service. Close it when done, or use it in a `with` block.

    Raises:
        Unavailable: The folder cannot be written, or the server did not start. It needs Linux
            or macOS, so on Windows use `connect`.
        InvalidInput: The folder has other files under names that the server uses.

    Example:
        >>> with shortlist.open("shortlist-data") as service:
        ...     service.pool("pets").status().labeled
        2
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
