"""Every error that shortlist raises. The server raises the same classes that the client does."""


class ShortlistError(Exception):
    """The base of all errors. A call that the server refuses has changed nothing."""


class InvalidInput(ShortlistError, ValueError):
    """An argument is wrong, or past a fixed limit such as the largest batch."""


class NotFound(ShortlistError, LookupError):
    """There is no such pool, model, batch, stream or id."""


class Conflict(ShortlistError):
    """The call contradicts what is stored: a name is taken, or a sample has another label."""


class MissingInput(ShortlistError):
    """The pool lacks something that the call reads, such as embeddings, probabilities or labels."""


class UploadLost(ShortlistError):
    """The server has lost the start of a long write, as in a restart. Send all of it again."""


class Timeout(ShortlistError, TimeoutError):
    """The time allowed for the call has passed."""


class Unauthenticated(ShortlistError):
    """The token is missing or wrong."""


class PermissionDenied(ShortlistError):
    """The token's role, or its list of pools, does not allow the call."""


class LimitExceeded(ShortlistError):
    """The server has no room now: in memory, on disk, or for more jobs or uploads. Try later."""


class Unavailable(ShortlistError, ConnectionError):
    """The server cannot be reached or started. A write that was under way may have been stored."""


class ServerError(ShortlistError):
    """A fault of the server or its disk."""


class Damaged(ServerError):
    """A stored file that the call reads has changed or gone. `Service.check` says whose it is."""
