"""The rows of file_access.c. The size of a probe in pieces is that of one piece."""

from bench.families.row import LONG, MEDIUM, SHORT, TINY, Row


def _accesses(whole: str) -> tuple[Row, ...]:
    pieces = f"{whole}-pieces"
    return (
        Row(whole, (SHORT, LONG), ("", "all"), oversubscribed=(MEDIUM,)),
        Row(whole, (MEDIUM,), ("nonblocking", "all/nonblocking", "ordered/split")),
        Row(whole, (SHORT,), ("shared", "ordered"), oversubscribed=(SHORT,)),
        Row(pieces, (TINY, SHORT, MEDIUM), ("interleaved", "all/interleaved"), (SHORT,)),
        Row(pieces, (TINY,), ("gaps/pointer", "all/holes/split", "all/interleaved/few/pointer")),
        Row(pieces, (SHORT,), ("holes/irregular", "all/interleaved/gaps/nonblocking")),
    )


ROWS: tuple[Row, ...] = (
    *_accesses("file-write"),
    *_accesses("file-read"),
    Row("file-write", (MEDIUM,), ("pointer/rewrite",)),
    Row("file-write-pieces", (TINY,), ("interleaved/rewrite",)),
    Row("file-write-pieces", (SHORT,), ("all/holes/rewrite",)),
    Row("file-set-view", oversubscribed=(None,)),
    Row("file-set-view", (SHORT,), ("interleaved",)),
    Row("file-open-close", oversubscribed=(None,)),
    Row("file-open-close", variants=("scratch",)),
)
