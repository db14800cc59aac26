"""The rows of datatypes.c."""

from bench.families.row import KIB, MEDIUM, SHORT, Row

SHAPES = (
    "column",
    "rows",
    "struct",
    "nested",
    "thin-face",
    "long-face",
    "indexed",
    "indexed-block",
)
LONG = (128 * KIB, 512 * KIB)

ROWS = (
    Row("make-type", (SHORT,), (*SHAPES, "contiguous")),
    Row("make-type", (MEDIUM,), ("indexed/many", "indexed-block/many")),
    Row("pack", (SHORT, MEDIUM), (*SHAPES, "contiguous")),
    Row("send-typed", (SHORT, MEDIUM, LONG), SHAPES),
    Row("send-typed", (SHORT,), ("contiguous",)),
    Row(
        "shift-typed", (MEDIUM,), ("struct", "thin-face", "indexed"), oversubscribed=(MEDIUM, LONG)
    ),
)
