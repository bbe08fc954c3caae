"""The ``ifef`` command: finds the sub-command, and turns every ending into an exit code."""

import gc
import io
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from ifef.core.errors import IfefError, InputError
from ifef.core.version import __version__

# Each command lives in the module of its name, which loads only when the command is used.
SECTIONS = {
    "Audit a model": {
        "demo": "Audit a bundled model on drawn scenes, with no download.",
        "audit": "Find where a model fails, how surely, and why.",
        "gate": "Judge a finished audit against a policy.",
        "compare": "Compare two audits of the same images.",
    },
    "Deploy it": {
        "deploy": "Show what fp16, int8 or TensorRT does to each cell.",
        "bench": "Measure latency and throughput.",
        "doctor": "Show what is installed, and which providers really run.",
    },
    "Work on the data": {
        "prepare": "Build a split dataset from Open Images, VOC, COCO or folders.",
        "tagger": "Build a model that sorts photos by a few phrases.",
        "inspect": "Show a dataset's cells, coverage and weights.",
    },
    "Narrow the gaps": {
        "train": "Train a model and export it to ONNX.",
        "experiment": "Train, audit and compare methods over several seeds.",
        "mitigate": "Fit and evaluate a post-processor, with no retraining.",
    },
    "Rankings and embeddings": {
        "rank": "Measure and repair group parity in a ranking.",
        "associations": "Test embeddings for associations with groups.",
    },
}

BAD_INPUT, COULD_NOT_RUN, INTERRUPTED = 2, 4, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(import_module(f"ifef.cli.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. Python and Click would exit 1 on errors, but 1 means a failed gate."""
        from ifef.cli.console import reporting, tell
        from ifef.data.limits import configure_pillow

        configure_pillow()
        try:
            with reporting():
                return super().invoke(ctx)
        except click.exceptions.Exit:
            raise
        except click.ClickException as error:
            error.show()
            ctx.exit(BAD_INPUT)
        except IfefError as error:
            tell(str(error), label="Error: ", style="bold red")
            ctx.exit(BAD_INPUT if isinstance(error, InputError) else COULD_NOT_RUN)
        except (KeyboardInterrupt, click.Abort):
            tell("Interrupted.")
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(COULD_NOT_RUN)
        except Exception:
            tell(f"{traceback.format_exc()}This is a bug in ifef. Please report the text above.")
            ctx.exit(COULD_NOT_RUN)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="ifef")
def cli() -> None:
    """Find the intersections where an image classifier fails.

    \b
    Example:
      ifef audit --model model.onnx --data photos

    \b
    Exit codes: 0 done or passed, 1 gate failed, 2 bad input,
    3 gate inconclusive, 4 could not run.
    """


def main() -> None:
    """Run the command line."""
    # Start-up makes many objects and little garbage. Collecting it early and again at exit would
    # take a tenth of a small audit's time.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows, or an old locale, cannot encode every name or even ifef's own "≥".
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="ifef")
    finally:
        gc.freeze()
