import click
import pytest
from click.testing import CliRunner

from ifef.cli import options
from ifef.core.evidence.data_spec import DataSpec


def parsed(decorator, *words):
    given = {}
    result = CliRunner().invoke(click.command()(decorator(lambda **x: given.update(x))), words)
    return result.output if result.exit_code else given


def test_a_switch_is_on_until_it_is_switched_off():
    switch = options.switch_off("cache", "")

    assert (parsed(switch), parsed(switch, "--no-cache")) == ({"cache": True}, {"cache": False})


def test_a_switch_avoids_the_form_that_click_8_3_reads_as_off():
    (option,) = click.command()(options.switch_off("cache", "")(lambda cache: None)).params

    assert option.flag_value is not False


def test_the_choices_on_data_arrive_as_one_record_that_spells_them_again():
    spec = DataSpec(labels="a b.csv", label_column="dx", where={"site": ["a", "b=c"], "split": 2})

    assert parsed(options.data_spec, *spec.flags()) == {"data_spec": spec}
    assert parsed(options.data_spec) == {"data_spec": DataSpec()}


@pytest.mark.parametrize("text", ["split", "=test", "split!=train", "age>=60"])
def test_a_condition_of_another_form_is_refused(text):
    assert "is not COLUMN=VALUE" in parsed(options.data_spec, "--where", text)
