"""The terminal summaries of ``ifef inspect``."""

from collections.abc import Sequence

from rich.console import RenderableType

from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.diagnostics.coverage import Coverage, pattern_name
from ifef.audit.inspection import Duplicates, Inspection, Tally
from ifef.audit.shortlist import Shortlist
from ifef.core.formatting import counted, listing, percent
from ifef.report.terminal import parts

_MOST_ROWS = 24
_MOST_PATTERNS = 5


def render_inspection(result: Inspection) -> RenderableType:
    """Show the counts, then what is thin, then what is repeated."""
    size = counted(sum(result.splits.values()), "image")
    min_images = next(iter(result.coverage.values())).min_images
    rare = any(cell.rare_in for cell in result.cells)
    return parts.Screen(
        parts.heading(
            result.data, f"{size} of {counted(len(result.per_class), 'class', 'classes')}"
        ),
        _tallies("class", result.per_class, [each.class_ or "" for each in result.per_class]),
        _tallies("level", result.levels, [group_name(each.group) for each in result.levels]),
        [
            *_tallies(
                cell_name("class", dict(zip(result.attributes, result.attributes, strict=True))),
                result.cells,
                [cell_name(each.class_ or "", each.group) for each in result.cells],
            ),
            parts.text(f"* under {counted(min_images, 'image')}", "dim") if rare else None,
        ]
        if result.attributes
        else None,
        *(_coverage(split, each) for split, each in result.coverage.items() if split != "val"),
        _duplicates(result.duplicates),
        parts.skipped_files(result.skipped),
        parts.remarks(result.notes, result.warnings),
    )


def _tallies(title: str, tallies: Sequence[Tally], names: Sequence[str]) -> list[RenderableType]:
    if not tallies:
        return []
    named = list(zip(names, tallies, strict=True))
    if len(named) > _MOST_ROWS:
        named = sorted(named, key=lambda pair: pair[1].n)[: _MOST_ROWS // 2]
    weighted = any(each.weight is not None for each in tallies)
    rows = [
        (
            name,
            *(f"{n:,}{'*' if s in each.rare_in else ' '}" for s, n in each.by_split.items()),
            percent(each.share),
            *(["n/a" if each.weight is None else f"{each.weight:.2f}"] if weighted else []),
        )
        for name, each in named
    ]
    headers = (title, *tallies[0].by_split, "share", *(["BWA weight"] if weighted else []))
    cut = f"These are the {len(named)} smallest of {len(tallies):,}; --json lists them all."
    return [parts.table(headers, rows), *([parts.text(cut, "dim")] * (len(named) < len(tallies)))]


def _coverage(split: str, coverage: Coverage) -> list[RenderableType]:
    title = "Coverage" if split == "all" else f"Coverage of {split}"
    if not coverage.uncovered_count:
        return [parts.heading(title, f"every cell has {coverage.min_images:,} images or more")]
    thin = [f"{pattern_name(each)} ({each.n:,})" for each in coverage.uncovered]
    plan = [f"{s.more_images:,} {cell_name(s.class_ or '', s.group)}" for s in coverage.plan]
    return [
        parts.heading(
            title, f"the broadest patterns under {counted(coverage.min_images, 'image')}"
        ),
        parts.labelled(
            [
                ("Thin:", _first(thin, coverage.uncovered_count)),
                ("Collect:", _first(plan, len(plan))),
                (
                    "",
                    f"To fill every cell takes {counted(coverage.images_to_fill_cells, 'image')}.",
                ),
            ]
        ),
    ]


def _first(items: list[str], total: int) -> str:
    rest = total - _MOST_PATTERNS
    return "; ".join(items[:_MOST_PATTERNS]) + (f"; and {rest:,} more" if rest > 0 else "")


def _duplicates(duplicates: Duplicates) -> list[RenderableType]:
    if not duplicates.count:
        return [parts.heading("Duplicates", "none found")]
    summary = (
        f"{counted(duplicates.count, 'set')}: {duplicates.across_splits:,} across splits, "
        f"{duplicates.with_different_labels:,} with different labels"
    )
    leak = (
        "Copies across splits make test results too good. ifef prepare folder draws splits that "
        "keep them together."
    )
    return [
        parts.heading("Duplicates", summary),
        parts.bullets(listing(each.files, most=3) for each in duplicates.sets[:_MOST_PATTERNS]),
        parts.warnings([leak] if duplicates.across_splits else []),
    ]


def render_shortlist(result: Shortlist) -> RenderableType:
    """Show what each undecided group needs, and how far the listed photos go."""
    needs = sorted(result.groups, key=lambda each: -sum(each.more_images.values()))
    wanted = sum(sum(each.more_images.values()) for each in needs)
    expected = sum(each.expected for each in needs)
    rows = [
        (
            group_name(each.group),
            *(f"{n:,}" for n in (sum(each.more_images.values()), each.in_pool, each.listed)),
            f"{each.expected:,.0f}",
        )
        for each in needs[:_MOST_ROWS]
    ]
    outcome = (
        f"If the pool has the audit's mix of classes, these supply about {expected:,.0f} of the "
        f"{counted(wanted, 'image')} that the audit needs. Label from the top, and add every "
        "labelled photo to the test set, whatever its class and whatever the model says of it."
    )
    return parts.Screen(
        parts.heading(f"{counted(len(result.photos), 'photo')} to label", f"of {result.pool:,}"),
        parts.table(("group", "needed", "in pool", "listed", "expected"), rows) if rows else None,
        parts.text(outcome) if result.photos else None,
        parts.skipped_files(result.skipped),
        parts.remarks(result.notes, result.warnings),
    )
