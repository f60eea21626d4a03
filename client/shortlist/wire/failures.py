"""The one table between errors and gRPC status codes."""

from typing import NoReturn

import grpc

from shortlist import errors
from shortlist.wire import headers

_ERROR_KEY = "shortlist-error"
# gRPC replaces the whole status when its text nears 8 kB, after percent-encoding has tripled it.
_MESSAGE_BYTES = 2000

_CODES: dict[type[errors.ShortlistError], grpc.StatusCode] = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.ALREADY_EXISTS,
    errors.MissingInput: grpc.StatusCode.FAILED_PRECONDITION,
    errors.UploadLost: grpc.StatusCode.ABORTED,
    errors.Timeout: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.LimitExceeded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Damaged: grpc.StatusCode.DATA_LOSS,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.ServerError: grpc.StatusCode.INTERNAL,
}
_ERRORS = {code: error for error, code in _CODES.items()}


def code_of(error: errors.ShortlistError) -> grpc.StatusCode:
    return _CODES[type(error)]


def abort(context: grpc.ServicerContext, error: errors.ShortlistError, request: str) -> NoReturn:
    context.set_trailing_metadata(
        ((_ERROR_KEY, type(error).__name__), (headers.REQUEST_ID, request))
    )
    context.abort(code_of(error), str(error).encode()[:_MESSAGE_BYTES].decode(errors="ignore"))


def error_type(failure: grpc.RpcError) -> type[errors.ShortlistError]:
    return _ERRORS.get(failure.code(), errors.ServerError)
