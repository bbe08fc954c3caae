"""Running ONNX Runtime's converters quietly, with errors that a user can act on."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ifef.core.errors import IfefError, InputError
from ifef.inference.runtime.sessions import short_cause


@contextmanager
def converting(name: object, precision: str) -> Iterator[None]:
    """Quieten the converters, which log advice to the root logger, and explain their errors."""
    root, hush = logging.getLogger(), _Hush()
    # With no handler at all, their first call would install one for the whole process.
    placeholder = logging.NullHandler()
    root.addFilter(hush)
    root.addHandler(placeholder)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = error.cause if isinstance(error, IfefError) else str(error)
        if isinstance(error, IfefError) and not isinstance(error, InputError):
            raise
        raise InputError(
            f"Cannot make an {precision} build of {name}: {short_cause(cause) or repr(error)}.",
            "Convert it with another tool, and list that file in --variants.",
        ) from error
    finally:
        root.removeFilter(hush)
        root.removeHandler(placeholder)


class _Hush(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        return False
