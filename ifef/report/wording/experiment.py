"""The wording that the terminal and the page of an experiment share."""

from ifef.core.formatting import Format, counted, points
from ifef.training.experiment.result import Against, Experiment, SeedMean


def mean_and_sd(spread: SeedMean, form: Format = points) -> str:
    """Return a mean over seeds with its standard deviation.

    >>> mean_and_sd(SeedMean(0.5, sd=0.012)), mean_and_sd(SeedMean(0.5))
    ('50.0 ± 1.2', '50.0')
    """
    return form(spread.value) + ("" if spread.sd is None else f" ± {form(spread.sd)}")


def outcome_name(against: Against) -> str:
    """Return what a method does to the gap, in a word or two."""
    return against.outcome.replace("_", " ")


def scope(experiment: Experiment) -> str:
    """Return what was scored, as a phrase."""
    images = {
        "test": "test images",
        "val": "validation images",
        "folds": f"images, out of {experiment.folds} folds",
    }[experiment.scored_on]
    return f"{experiment.n:,} {images}, {counted(len(experiment.seeds), 'seed')}"


def noise_level(experiment: Experiment) -> str | None:
    """Return the sentence that says how much of ΔEO chance alone would give."""
    noise = experiment.methods[0].eo_gap_noise
    if noise is None:
        return None
    sizes = [cell.n for cell in experiment.cells if cell.n]
    return (
        f"A perfectly even model would show a ΔEO of about {points(noise)} points here from "
        f"noise alone ({len(sizes):,} cells of {min(sizes):,} to {max(sizes):,} images)."
    )
