"""The choice of the Stan program that fits a model."""

from hibermimo.engines.stan.base_program import StanProgram
from hibermimo.engines.stan.family_program import FamilyProgram
from hibermimo.engines.stan.group_program import GroupProgram
from hibermimo.engines.stan.row_program import RowProgram
from hibermimo.model.structure import Model

PROGRAMS: list[type[StanProgram]] = [RowProgram, GroupProgram, FamilyProgram]  # the fastest first


def select_program(model: Model) -> type[StanProgram]:
    """Return the fastest program that supports `model`."""
    return next(program for program in PROGRAMS if program.supports_model(model))
