"""Errors that are shown to the user as one message, without a traceback."""


class InputError(Exception):
    """Bad data or settings."""


class ProtocolError(Exception):
    """A strategy broke the ask/tell protocol."""


def require_whole(name: str, value: object, least: int) -> int:
    """Check a strategy's whole-number option."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return value
