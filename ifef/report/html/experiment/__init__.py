"""An experiment as one page: the league table, then the paper's tables and figures."""

from markupsafe import Markup

from ifef.core.formatting import counted, listing, number
from ifef.report.html.experiment import figures, tables
from ifef.report.html.frame import Section, columns, explain, framed, part
from ifef.report.html.markup import tag
from ifef.report.html.provenance import named_values
from ifef.report.html.widgets import banner, facts, notices
from ifef.report.wording.experiment import noise_level, scope
from ifef.report.wording.names import short_path
from ifef.training.experiment.result import Experiment


def render_experiment(experiment: Experiment) -> str:
    """Return the whole page."""
    by_cell = part("Table 4. Accuracy by cell", None, tables.methods_by_cell(experiment))
    sections = (
        _league_section(experiment),
        _data_section(experiment),
        _reference_section(experiment),
        _class_section(experiment),
        Section("cells", "Cells", "The methods by cell", by_cell),
        _explanation_section(experiment),
        _provenance_section(experiment),
    )
    top = [_answer(experiment), notices(experiment.warnings, warning=True)]
    subtitle = f"{short_path(experiment.data, parts=2)} · {scope(experiment)}"
    return framed("Experiment", subtitle, top, sections)


def _answer(experiment: Experiment) -> Markup:
    reference, *others = experiment.methods
    results = [(m.name, m.against_reference) for m in others if m.against_reference]
    if not results:
        return Markup()
    better = [(its.eo_gap.value, name) for name, its in results if its.outcome == "narrows"]
    texts = [its.text for _, its in results]
    if better:
        return banner("pass", f"{min(better)[1]} narrows the gap most.", *texts, label="Narrower")
    headline = f"No method is shown to narrow {reference.name}'s gap by lifting its worst cell."
    return banner("neutral", headline, *texts, label="No proven gain")


def _league_section(experiment: Experiment) -> Section:
    noise = noise_level(experiment)
    cut = len(experiment.cells) > tables.MOST_ROWS or len(experiment.classes) > figures.MOST_CLASSES
    content = [
        explain(
            "Percentages are the mean ± the standard deviation over seeds, with the mean of the "
            "audits' bounds in small type. <b>ΔEO</b> is the best cell's accuracy minus the "
            "worst's, and the <b>condition gap</b> the largest difference between two groups at an "
            "equal class mix. The cost is in <b>passes</b> of an image through the frozen backbone "
            "and <b>seconds</b> of CPU for the rest, for one model."
        ),
        tables.league(experiment),
        noise and tag("p", noise),
        part(
            f"Against {experiment.methods[0].name}",
            explain(
                "Paired changes in points. The 95% intervals cover both the choice of images and "
                "the luck of the seeds, and p is corrected for the number of methods. A method "
                "<b>levels down</b> if its gap is shown to fall while its worst cell gains less "
                "than a quarter of that."
            ),
            tables.changes(experiment),
        ),
        columns(*figures.accuracy_against_gap(experiment)),
        notices(experiment.notes),
        explain("Long tables and figures below show their first rows. report.json has all.")
        if cut
        else None,
    ]
    return Section("league", "League", "League table", content)


def _data_section(experiment: Experiment) -> Section:
    attributes = [
        columns(*figures.attributes_by_class(experiment)),
        columns(*figures.histograms(experiment)),
    ]
    content = [
        part("Figure 1. Images by class", None, figures.class_counts(experiment)),
        part(
            "Figure 2. Attributes by class, and the scores behind them",
            explain("Orange marks a level with less than an even share of its class."),
            attributes,
        ),
    ]
    return Section("data", "Data", "The dataset", content)


def _reference_section(experiment: Experiment) -> Section:
    reference = experiment.methods[0]
    content = [
        part(
            "Table 1. Metrics by class",
            explain(
                "The <b>low-light drop</b> is the accuracy in high light minus that in low light, "
                "in points."
            ),
            tables.reference_by_class(reference),
        ),
        part(
            "Table 2. Accuracy and share by cell",
            explain(
                "Pearson's r between a cell's share and its accuracy is {}.",
                number(reference.share_against_accuracy.value),
            ),
            tables.reference_by_cell(experiment),
        ),
    ]
    return Section("reference", "Reference", f"Where {reference.name} fails", content)


def _class_section(experiment: Experiment) -> Section:
    matrices = figures.confusion_matrices(experiment)
    content = [
        part(
            "Table 3. Accuracy by class, and the gaps",
            explain(
                "Each pair of p-values tests the change from {}: first by a paired t-test over "
                "seeds, which takes these images as given, then over images, which takes these "
                "models as given. Trust a change only if both are small. The classes' are "
                "corrected for their number. <b>ΔDP</b> compares how often different classes are "
                "predicted, so even a perfect model has one.",
                experiment.methods[0].name,
            ),
            tables.methods_by_class(experiment),
        ),
        part(
            "Figure 3. Accuracy and F1 by class",
            None,
            columns(*figures.accuracy_and_f1(experiment)),
        ),
        part(
            "Figure 4. DP and EO by class",
            explain(
                "The range over each class's cells, in points. Lines run from the lowest seed to "
                "the highest."
            ),
            columns(*figures.gaps_by_class(experiment)),
        ),
        part(
            "Figure 5. Confusion matrices",
            explain("The percentage of each true class (down) that is given each class (across)."),
            matrices and columns(*matrices),
        ),
    ]
    return Section("classes", "Classes", "The methods by class", content)


def _explanation_section(experiment: Experiment) -> Section | None:
    if (measured := tables.explanations(experiment)) is None:
        return None
    prose = explain(
        "Percentages, on up to {} a cell. <b>Lighting consistency</b> is the cosine between the "
        "mean saliency maps in low and high light, and the <b>environmental share</b> the part of "
        "the SHAP values that follows brightness and clutter. Each run's own audit shows these "
        "beside what chance would give.",
        counted(experiment.explain_samples, "image"),
    )
    return Section("why", "Why", "What the models rely on", [prose, measured])


def _provenance_section(experiment: Experiment) -> Section:
    settings = experiment.settings
    origin = [
        ("Data", experiment.data),
        ("Seeds", listing(experiment.seeds, most=30)),
        ("Cells", " × ".join(("class", *experiment.attributes))),
        ("Backbone", f"{settings.backbone} at {settings.image_size} pixels"),
        ("Augmentation", "drawn afresh each epoch" if settings.online else "drawn once"),
        ("Device", experiment.device),
        ("Hardware", named_values(experiment.hardware)),
        ("Versions", named_values(experiment.versions)),
    ]
    audits = explain(
        "Each run's audit is a folder such as {}/audit, which ifef compare and ifef gate take.",
        experiment.methods[0].runs[0],
    )
    content = [facts(origin), tables.schedules(experiment), audits]
    return Section("provenance", "Provenance", "How it was run", content)
