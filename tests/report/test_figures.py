from ifef.core.formatting import escape_controls
from ifef.report.figures.canvas import draw_figure
from tests.report.samples import HOSTILE


def test_a_figure_draws_names_as_text_even_if_the_user_has_turned_latex_on():
    import matplotlib

    names, drawn = [r"$\not{a formula$", HOSTILE[3][:3]], []

    def draw(figure):
        drawn.append(axes := figure.subplots())
        axes.bar([escape_controls(name) for name in names], [1, 2])
        axes.set_title("\x1b[2J")

    with matplotlib.rc_context({"text.usetex": True}):
        picture = draw_figure(draw, size=(3, 2))

    (axes,) = drawn
    label = axes.get_xticklabels()[0]
    assert picture.startswith(b"\x89PNG")
    assert label.get_text() == names[0] and not (label.get_usetex() or label.get_parse_math())
    assert axes.get_title() == r"\x1b[2J"
