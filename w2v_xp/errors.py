"""Exceptions and warnings for invalid input. Each message names the cause and the remedy."""

import importlib
import os
import warnings
from collections.abc import Callable
from types import ModuleType


class W2VError(Exception):
    """Base of every error that the command line reports in one line."""


class OptionError(W2VError, ValueError):
    """An option is unknown, of the wrong type or out of range."""


class CorpusError(W2VError, ValueError):
    """The corpus is empty, unreadable or not made of sentences of tokens."""


class ArrayError(W2VError, ValueError):
    """An array has the wrong shape or type, or contains an id out of range."""


class DeviceError(W2VError, RuntimeError):
    """The device cannot be used, or arrays on different devices were mixed."""


class DivergenceError(W2VError, ArithmeticError):
    """The weights diverged during training."""


class FormatError(W2VError, ValueError):
    """A file is corrupt or of another format, or a format cannot represent the data."""


class StateError(W2VError, RuntimeError):
    """A method was called on an object that is not in the required state."""


class MissingExtraError(W2VError, ImportError):
    """An optional dependency is not installed."""


class UnknownWordError(W2VError, KeyError):
    """A key has no vector.

    Args:
        message: Names the key.
        hint: Returns the rest of the message. Programs catch this error in loops, so it is called
            only when the error is formatted.
    """

    def __init__(self, message: str, hint: Callable[[], str] = str) -> None:
        super().__init__(message)
        self._hint = hint

    def __str__(self) -> str:
        return f"{self.args[0]}{self._hint()}"

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UnknownWordError, (str(self),)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names its `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{error}: install the {extra!r} extra (pip install '.[{extra}]' in w2v_xp's directory)"
        ) from error


def warn_caller(message: str) -> None:
    """Issue a `UserWarning` that points to the first line outside this package."""
    warnings.warn(message, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))
