"""Frames, arrays and formulas in; checked float64 arrays out. No other package imports formulaic."""

from .columns import Labels
from .covariates import Categorical, CovariateSpec
from .design import DesignSpec
from .formula import Formula, parse_formula
from .sample import Rows, Sample, complete_rows, read_sample
from .table import Table, as_table

__all__ = [
    "Categorical",
    "CovariateSpec",
    "DesignSpec",
    "Formula",
    "Labels",
    "Rows",
    "Sample",
    "Table",
    "as_table",
    "complete_rows",
    "parse_formula",
    "read_sample",
]
