"""Options that several commands share, so that each has one name and one meaning."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import click

from ifef.core.evidence.data_spec import DataSpec

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
"""Not checked here: the workflows check paths, so Python callers get the same messages."""

_VERDICT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


class _Names(click.ParamType):  # type: ignore[type-arg]
    name = "a,b"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, ...]:
        if not isinstance(value, str):
            return tuple(value)
        return tuple(name.strip() for name in value.split(",") if name.strip())


NAMES = _Names()
"""A comma-separated list, as a tuple."""

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON alone.")
seed = click.option("--seed", type=click.IntRange(min=0), default=0, help="Seeds all sampling.")
by = click.option(
    "--by",
    type=NAMES,
    help="Attributes to cross with the class, in place of lighting,background. "
    "age:30:60 cuts a number.",
)
cluster = click.option(
    "--cluster", metavar="COLUMN", help="Marks related rows, such as one person's."
)
classes = click.option(
    "--classes", metavar="FILE|a,b,c", help="The class names, in the order of the model's outputs."
)
class_map = click.option(
    "--class-map", type=PATH, help="A table that merges the model's outputs into labels."
)
preprocess = click.option(
    "--preprocess",
    metavar="NAME|FILE",
    help="unit, imagenet, tf, caffe, raw or a preprocess.json. Found by trial if not given.",
)
output = click.option("--output", metavar="NAME", help="The output that holds the scores.")
provider = click.option(
    "--provider",
    type=click.Choice(["auto", "cpu", "cuda", "tensorrt"]),
    default="auto",
    help="Where the model runs.",
)
gate = click.option("--gate", is_flag=True, help="Exit 1 on a fail and 3 when inconclusive.")
policy = click.option(
    "--policy",
    metavar="NAME|FILE",
    help="default, strict, paper, regression or a TOML file. Implies a gate.",
)
baseline = click.option(
    "--baseline", type=PATH, metavar="AUDIT_DIR", help="An earlier audit of the same images."
)


def out(default: str) -> Callable[[Command], Command]:
    """Return the option for a command's output folder."""
    return click.option("--out", type=PATH, default=default, metavar="DIR", help="Where to write.")


def switch_off(name: str, text: str) -> Callable[[Command], Command]:
    """Return the flag ``--no-NAME``, for an argument ``name`` that is true by default."""
    return click.option(
        # Click 8.3.0 to 8.3.2 read flag_value=False with default=True as False.
        f"--no-{name}",
        name,
        is_flag=True,
        callback=lambda _ctx, _param, off: not off,
        help=text,
    )


def _conditions(ctx: click.Context, param: click.Parameter, texts: list[str]) -> dict[str, Any]:
    where: dict[str, list[str]] = {}
    for text in texts:
        column, equals, value = text.partition("=")
        if not column.strip() or not equals or column.endswith(("!", "<", ">")):
            raise click.BadParameter(f"{text!r} is not COLUMN=VALUE, as in split=test.", ctx, param)
        where.setdefault(column.strip(), []).append(value.removeprefix("=").strip())
    return where


_DATA_SPEC = {
    "labels": {"metavar": "FILE", "help": "The table that names the images, if not found."},
    "file_column": {"metavar": "NAME", "help": "The column of file names, if not found."},
    "label_column": {"metavar": "NAME", "help": "The true class, if not in label."},
    "where": {
        "metavar": "COLUMN=VALUE",
        "multiple": True,
        "callback": _conditions,
        "help": "Keep only such rows. Repeat it for more columns or values.",
    },
    "name_pattern": {"metavar": "TEXT", "help": "Columns in the file names: '{age}_{label}_*'."},
}


def data_spec(command: Command) -> Command:
    """Add the options on reading ``--data``. The command gets them as one ``data_spec``."""

    @wraps(command)
    def packed(*args: Any, **given: Any) -> Any:
        spec = DataSpec(**{name: given.pop(name) for name in _DATA_SPEC})
        return command(*args, data_spec=spec, **given)

    for name, settings in reversed(_DATA_SPEC.items()):
        click.option(f"--{name.replace('_', '-')}", **cast("Any", settings))(packed)
    return cast("Command", packed)


def exit_with(verdict: str) -> NoReturn:
    """End a gated command with its verdict's exit code."""
    click.get_current_context().exit(_VERDICT_CODES[verdict])
