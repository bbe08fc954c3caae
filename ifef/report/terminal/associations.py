"""The terminal summary of ``ifef associations``."""

from rich.console import RenderableType

from ifef.audit.cells.groups import group_name
from ifef.core import formatting
from ifef.core.formatting import counted, percent
from ifef.embeddings.associations import Association
from ifef.embeddings.profiles import GroupPair
from ifef.embeddings.result import Associations
from ifef.report.terminal import parts
from ifef.stats.intervals import ALPHA

_MOST = 8
_TITLES = {"josec": "JoSEC", "nullspace": "null space"}


def render_associations(result: Associations) -> RenderableType:
    """Show what can be read from the embeddings, then what they associate."""
    size = f"{counted(result.rows, 'embedding')} of {result.dimensions:,} numbers"
    return parts.Screen(
        parts.heading(result.source, size),
        _tests(result),
        _intersections(result),
        _probes(result),
        parts.remarks(result.notes, result.warnings),
    )


def _effect(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+.2f}"


def _sides(axis: GroupPair) -> str:
    if axis.second is not None and len(axis.first) == 1 and axis.first.keys() == axis.second.keys():
        return "/".join((axis.names()[0], *axis.second.values()))
    return " / ".join(axis.names())


def _holds(test: Association) -> bool:
    return test.p_value is not None and test.p_value <= ALPHA


def _tests(result: Associations) -> list[RenderableType | None]:
    if not result.tests:
        return []
    held = sum(map(_holds, result.tests))
    shown = result.tests[: min(_MOST, max(held, 3))]
    rows = [
        (
            " / ".join(test.targets),
            _sides(test.axis),
            formatting.with_bounds(test.effect, _effect),
            formatting.p_value(test.p_value),
            _effect(test.weat),
        )
        for test in shown
    ]
    untested = [test for test in result.tests if test.reason]
    return [
        parts.heading("Associations", f"{held} of {len(result.tests)} hold after correction"),
        parts.table(("X / Y", "A / B", "effect (95%)", "p", "WEAT"), rows, left=(0, 1)),
        parts.text(
            "Above 0, X is nearer to A than Y is. The effect holds the mix of labels and groups "
            "equal; WEAT is the published figure, which does not.",
            "dim",
        ),
        *(
            parts.text(
                f"CEAT for {test.axis.names()[0]}: {_effect(test.ceat.effect)}, with 95% of draws "
                f"from {_effect(test.ceat.spread[0])} to {_effect(test.ceat.spread[1])}."
            )
            for test in shown
            if test.ceat
        ),
        parts.text(f"{counted(len(untested), 'test')} could not run: {untested[0].reason}.")
        if untested
        else None,
        _more(len(result.tests) - len(shown)),
    ]


def _intersections(result: Associations) -> list[RenderableType | None]:
    if len(result.attributes) < 2:
        return []
    title = parts.heading("Intersections", f"scores above {result.threshold:g}, beyond chance")
    if not result.intersectional:
        return [title, parts.text("None.")]
    rows = [
        (
            each.name,
            group_name(each.group),
            _effect(each.score),
            ", ".join(map(_effect, each.parts.values())),
            each.kind,
        )
        for each in result.intersectional[:_MOST]
    ]
    return [
        title,
        parts.table(("target", "group", "score", "each alone", "kind"), rows, left=(0, 1, 4)),
        _more(len(result.intersectional) - _MOST),
    ]


def _probes(result: Associations) -> list[RenderableType | None]:
    if not result.probes:
        return []
    removed = result.directions_removed
    rows = [
        (
            " x ".join(probe.attributes) or "the label",
            percent(probe.chance),
            formatting.rate(probe.before),
            *(percent(probe.after[name].value) for name in removed),
        )
        for probe in result.probes
    ]
    sizes = ", ".join(f"{_TITLES[name]} {count}" for name, count in removed.items())
    return [
        parts.heading("Linear probes", f"balanced accuracy on {result.probes[0].n:,} unseen rows"),
        parts.table(("reading", "chance", "now (95%)", *(_TITLES[name] for name in removed)), rows),
        parts.text(f"Directions projected out: {sizes}.", "dim") if removed else None,
    ]


def _more(count: int) -> RenderableType | None:
    return parts.text(f"{count:,} more are in the JSON.", "dim") if count > 0 else None
