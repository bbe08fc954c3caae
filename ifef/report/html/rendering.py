"""Fills in the pages' templates. Text stays text in them: only ``Markup`` passes as it is."""

import base64
import hashlib
import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from inspect import isfunction
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.groups import cell_name, group_name, plain_name
from ifef.core import formatting
from ifef.core.version import __version__
from ifef.report.html import markup
from ifef.report.html.charts import changes
from ifef.report.html.charts.intervals import gauge
from ifef.report.html.panels import varied
from ifef.report.wording import names, rules
from ifef.report.wording.advice import ACTIONS
from ifef.report.wording.comparison import flips_of

_FOLDER = Path(__file__).parent
_FUNCTIONS = {
    **{
        name: function
        for module in (formatting, names, rules, markup, changes)
        for name, function in vars(module).items()
        if isfunction(function) and function.__module__ == module.__name__ and name != "safe"
    },
    "cell_name": cell_name,
    "group_name": group_name,
    "plain_name": plain_name,
    "gauge": gauge,
    "flips_of": flips_of,
    "varied": varied,
    "shell": shlex.join,
    "json": partial(json.dumps, ensure_ascii=False),
}
"""What every template may call, or use as a filter."""


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Kept in the user's temporary folder, as compiling takes longer than filling in."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # A full disk costs only time.
            super().dump_bytecode(bucket)


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return formatting.escape_controls(value)
    return "" if value is None else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    with suppress(OSError, RuntimeError):  # There is no private temporary folder.
        pattern = f"ifef-{__version__}-{jinja2.__version__}-%s.cache"
        environment.bytecode_cache = _CompiledTemplates(pattern=pattern)
    environment.filters.update(_FUNCTIONS)
    environment.globals.update(_FUNCTIONS, FEW=FEW_IMAGES, ACTIONS=ACTIONS, version=__version__)
    widgets = vars(environment.get_template("widgets.html").module)
    environment.globals.update({name: widgets[name] for name in widgets if name[0] != "_"})
    return environment


def _assets(pattern: str) -> Markup:
    files = sorted(_FOLDER.glob(f"assets/{pattern}"))
    return Markup("\n".join(file.read_text(encoding="utf-8") for file in files))


def render(template: str, **context: object) -> str:
    """Return a whole page. Its policy makes the browser refuse any request or other script."""
    menu: dict[str, str] = {}

    def section(id_: str, short: str, title: str, *, caller: Callable[[], Markup]) -> Markup:
        """Return a titled card and list it in the menu, unless it is empty."""
        if (content := caller()).isspace() or not content:
            return Markup()
        menu[id_] = short
        return markup.tag("section", markup.tag("h2", title), content, id=id_)

    script = _assets("*.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    frame = {"style": _assets("*.css"), "script": script, "script_hash": digest, "menu": menu}
    return _environment().get_template(template).render(context | frame, section=section)
