"""Frames, arrays and formulas in; checked float64 arrays out. No other package imports formulaic."""

from .coding import LevelCoding, values_of
from .columns import NO_LEVEL, as_labels, as_numbers, find_level, is_binary, is_polars, listing
from .covariates import CovariateSpec
from .design import DesignSpec, offset_of
from .factors import MAX_INTERACTION, QUOTED, Factor, as_python, call_end, read_factor
from .formula import MAX_TERMS, Formula, parse_formula
from .intervals import as_level, find_printed_level
from .known_knots import recorded_splines, with_knots_of_fit, with_knots_of_rows
from .options import check_choice, column_name, read_count, read_names, read_number
from .penalised import PenalisedTerm
from .sample import Rows, Sample, complete_reference, complete_rows, read_outcomes, read_sample
from .survival import Strata
from .table import Table, as_table
