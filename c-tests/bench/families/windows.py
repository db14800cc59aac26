"""The rows of windows.c."""

from bench.families.row import Row

ROWS: tuple[Row, ...] = ()
