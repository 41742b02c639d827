"""Models to test on: hard cases by name, and random graphs by seed."""

from tests.graphs import hard_cases, nested_cases, number_cases, structure_cases
from tests.graphs.builder import CASES, Builder, Case
from tests.graphs.judging import judge, outputs_of, sqnr_db
from tests.graphs.random_graphs import random_case

FAMILIES = hard_cases, nested_cases, number_cases, structure_cases  # importing them fills CASES
__all__ = ["CASES", "Builder", "Case", "judge", "outputs_of", "random_case", "sqnr_db"]
