"""Every error that shortlist raises. The server raises the same classes that the client does."""


class ShortlistError(Exception):
    """The base of all errors. A call that the server refuses has changed nothing."""


class InvalidInput(ShortlistError, ValueError):
    """An argument is wrong, or past a limit."""


class NotFound(ShortlistError, LookupError):
    """No such pool, model, batch or id."""


class Conflict(ShortlistError):
    """The call contradicts a stored name or label."""


class MissingInput(ShortlistError):
    """The pool lacks an array that the call reads."""


class UploadLost(ShortlistError):
    """The server no longer has the earlier chunks of a write."""


class Timeout(ShortlistError, TimeoutError):
    """The time allowed for the call has passed."""


class Unauthenticated(ShortlistError):
    """The token is missing or wrong."""


class PermissionDenied(ShortlistError):
    """The token's role, or its list of pools, does not allow the call."""


class LimitExceeded(ShortlistError):
    """The server has no room now: in memory, on disk, or for more jobs or uploads."""


class Unavailable(ShortlistError, ConnectionError):
    """The server cannot be reached or started."""


class ServerError(ShortlistError):
    """A fault of the server or its disk."""


class Damaged(ServerError):
    """A stored file that the call reads has changed or gone."""
