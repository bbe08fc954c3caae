"""Write the files under docs/ that follow from the code. ``make docs`` runs this."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ifef.audit.report import Report
from ifef.cli.main import cli
from ifef.core.storage.records import adapter

DOCS = Path(__file__).parents[1] / "docs"


def commands(context: click.Context | None = None) -> Iterator[click.Context]:
    """Yield a context for ``ifef`` and for every command below it."""
    context = context or click.Context(
        cli, info_name="ifef", terminal_width=80, **cli.context_settings
    )
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            assert command is not None
            yield from commands(click.Context(command, info_name=name, parent=context))


def command_reference() -> str:
    """Return every command's help as one page."""
    sections = (
        f"## {each.command_path}\n\n```text\n{each.get_help()}\n```\n" for each in commands()
    )
    return "\n".join(
        ["# Command reference\n\n`make docs` writes this page from `--help`.\n", *sections]
    )


def report_schema() -> str:
    """Return the JSON Schema of ``report.json``. It admits new keys, as later releases add them."""
    schema: dict[str, Any] = adapter(Report).json_schema()
    definitions = schema["$defs"]
    for definition in definitions.values():
        # ifef writes every field, those with a default too.
        definition["required"] = list(definition.get("properties", ()))
        for field in definition.get("properties", {}).values():
            field.pop("title", None)
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **definitions.pop("Report"),
        "$defs": definitions,
    }
    return json.dumps(whole, indent=1) + "\n"


GENERATED = {"commands.md": command_reference, "report.schema.json": report_schema}

if __name__ == "__main__":
    for name, content in GENERATED.items():
        (DOCS / name).write_text(content(), encoding="utf-8")
