"""Options for opening a model, from flat keywords."""

from dataclasses import fields

from ifef.core.evidence.options import RunOptions
from ifef.workflows.scoring import ModelOptions


def model_options(**given):
    run = {each.name: given.pop(each.name) for each in fields(RunOptions) if each.name in given}
    return ModelOptions(run=RunOptions(**run), **given)
