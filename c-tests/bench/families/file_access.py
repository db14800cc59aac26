"""The rows of file_access.c."""

from bench.families.row import Row

ROWS: tuple[Row, ...] = ()
