"""A printed table of estimates, read into the arguments of `External`."""

from .reader import read_table
