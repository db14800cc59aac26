"""The rows of datatypes.c."""

from bench.families.row import Row

ROWS: tuple[Row, ...] = ()
