"""The rows of collectives.c."""

from bench.families.row import Row

ROWS: tuple[Row, ...] = ()
