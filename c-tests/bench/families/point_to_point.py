"""The rows of point_to_point.c."""

from bench.families.row import Row

ROWS: tuple[Row, ...] = ()
