"""The errors that ifef raises on purpose. Any other exception is a bug."""

from collections.abc import Collection
from importlib import import_module
from types import ModuleType

from ifef.core.formatting import escape_controls, listing, suggestion


class IfefError(Exception):
    """A problem that the user can mend. It prints as its cause, then its remedy."""

    def __init__(self, cause: object = "", remedy: object = "") -> None:
        self.cause, self.remedy = str(cause), str(remedy)
        super().__init__("\n".join(filter(None, (self.cause, self.remedy))))


class InputError(IfefError):
    """Bad usage or input. The command line exits 2."""


class UnavailableError(IfefError):
    """The job could not run: a missing provider or extra, a full disk. The command line exits 4."""


def require_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"{purpose} needs {module}, which could not be imported ({error}).",
            f'Install the {extra} extra: run pip install ".[{extra}]" in a clone of ifef.',
        ) from error


def require(name: str, value: object, holds: bool, wanted: str) -> None:
    """Refuse a setting that is out of its range. ``wanted`` ends the sentence "It must be"."""
    if not holds:
        raise InputError(f"{name} must be {wanted}, not {value}.")


def unknown_name(
    kind: str,
    name: str,
    choices: Collection[str],
    *,
    most: int = 30,
    otherwise: str = "Leave it out.",
) -> InputError:
    """Return the error for a name that is no choice. ``otherwise`` is the remedy if there is none.

    >>> print(unknown_name("class", "cot", ["cat", "dog"]))
    There is no class 'cot'. Did you mean 'cat'?
    Choose from: cat, dog.
    """
    remedy = f"Choose from: {listing(choices, most=most)}." if choices else otherwise
    return InputError(f"There is no {kind} {name!r}.{suggestion(name, choices)}", f"{remedy}")


def cause_of(error: Exception) -> str:
    """Return what went wrong as a clause, for a message that has its own remedy.

    >>> cause_of(InputError("It is empty.", "Fill it.")), cause_of(ValueError("No.\\nA trace"))
    ('It is empty', 'No')
    """
    text = error.cause if isinstance(error, IfefError) else str(error).strip().partition("\n")[0]
    return text.rstrip(".")


def describe(error: Exception) -> str:
    """Return an error as one line. One that ifef did not raise on purpose shows its type.

    >>> describe(KeyError("x"))
    "KeyError: 'x'"
    """
    text = escape_controls(" ".join(str(error).split()))
    return text if isinstance(error, IfefError) else f"{type(error).__name__}: {text[:300]}"
