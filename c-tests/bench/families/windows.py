"""The rows of windows.c, which explains the words."""

from bench.families.row import LONG, MEDIUM, SHORT, TINY, Row


def _each(kinds: str, rests: str) -> tuple[str, ...]:
    return tuple(f"{kind}/{rest}" for kind in kinds.split() for rest in rests.split())


ROWS: tuple[Row, ...] = (
    Row("win-put", (TINY, SHORT, MEDIUM, LONG), _each("allocate create", "flush")),
    Row("win-put", (TINY, MEDIUM), _each("allocate create", "fence pscw"), (SHORT,)),
    Row("win-put", (SHORT,), _each("shared dynamic", "fence pscw lock request")),
    Row("win-put", (TINY, MEDIUM), _each("alloc-mem", "flush/burst flush/ring flush-local")),
    Row("win-put", (SHORT,), _each("alloc-mem", "flush/barrier flush/burst/ring")),
    Row("win-put", (SHORT, MEDIUM), _each("allocate create", "flush/strided")),
    Row("win-put", (), _each("create", "fence/strided fence/burst"), (SHORT,)),
    Row("win-put", (MEDIUM,), _each("create", "pscw/rows flush/strided/away")),
    Row("win-put", (TINY, MEDIUM), _each("create", "flush/away")),
    Row("win-put", (TINY,), _each("allocate create", "lock") + _each("allocate", "lock/away")),
    Row("win-get", (TINY, SHORT, MEDIUM, LONG), _each("create", "flush")),
    Row("win-get", (SHORT, LONG), _each("allocate", "flush")),
    Row("win-get", (SHORT,), _each("allocate create", "fence lock request/burst")),
    Row("win-get", (TINY,), _each("shared dynamic", "flush pscw")),
    Row("win-get", (SHORT, MEDIUM), _each("alloc-mem", "flush/burst flush/ring")),
    Row("win-get", (MEDIUM,), _each("allocate create", "flush/strided lock/rows")),
    Row("win-get", (SHORT,), (*_each("create dynamic", "flush/away"), "create/lock/strided/away")),
    Row("win-get", (), _each("allocate dynamic", "lock/ring"), (SHORT,)),
    Row("win-accumulate", (TINY, SHORT, LONG), _each("allocate create", "flush")),
    Row("win-accumulate", (MEDIUM,), _each("allocate create", "flush/strided fence")),
    Row("win-accumulate", (SHORT,), ("shared/lock", "dynamic/pscw", "create/flush/away")),
    Row("win-accumulate", (TINY,), ("alloc-mem/flush/burst", "allocate/request")),
    Row("win-accumulate", (), _each("allocate create", "flush/hot"), (SHORT,)),
    Row("win-get-accumulate", (TINY, MEDIUM), _each("allocate create", "flush")),
    Row("win-get-accumulate", (SHORT,), ("dynamic/request", "shared/fence/strided")),
    Row("win-fetch-and-op", variants=(*_each("create dynamic", "flush"), "create/flush/away")),
    Row("win-fetch-and-op", (None,), _each("allocate create", "flush/hot"), (None,)),
    Row("win-compare-and-swap", variants=(*_each("allocate create", "flush"), "shared/lock")),
    Row("win-compare-and-swap", (), ("dynamic/flush/hot",), (None,)),
    Row("win-make", (MEDIUM,), ("allocate", "create"), (SHORT,)),
    Row("win-make", (SHORT,), ("shared/used", "dynamic/used")),
    Row("win-make", (LONG,), ("allocate/used",)),
    Row("win-attach", variants=("", "used")),
)
