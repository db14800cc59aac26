"""The rows of point_to_point/."""

from bench.families.row import KIB, LONG, MEDIUM, SHORT, TINY, Row

ALL = (TINY, SHORT, MEDIUM, LONG)
WAITS = "waitall wait waitany waitsome test testall testany testsome get-status"
QUERIES = """
    comm-rank comm-size test-inter comm-compare get-attr comm-group translate-ranks cart-shift
    cart-rank cart-coords type-size derived-size type-extent pack-size get-count get-address
    reduce-local idle-iprobe idle-test wait-null proc-null wtime initialized query-thread alloc-mem
    info
"""

ROWS = (
    Row("rally", ALL, ("ssend", "bsend", "rsend", "isend/irecv", "probe", "mprobe")),
    Row("rally", (TINY, MEDIUM), ("issend", "ibsend", "irsend", "test", "iprobe", "improbe")),
    Row("rally", (TINY, SHORT), ("any-source", "any-tag", "probe/any-source/any-tag")),
    Row("persistent-rally", ALL),
    Row("persistent-rally", (TINY, MEDIUM), ("ssend", "bsend")),
    Row("partitioned-rally", (TINY, SHORT, MEDIUM), ("", "parrived")),
    Row("to-self", (TINY, MEDIUM), ("", "sendrecv")),
    Row("ring", ALL, ("", "replace", "nonblocking"), oversubscribed=(SHORT, MEDIUM)),
    Row(
        "halo",
        (SHORT, MEDIUM, (128 * KIB, 512 * KIB)),
        ("", "persistent", "sends-first"),
        (SHORT, MEDIUM),
    ),
    Row("completion", (TINY, SHORT), tuple(WAITS.split()), oversubscribed=(SHORT,)),
    Row("burst", (TINY, SHORT, MEDIUM), ("", "unexpected")),
    Row("many-to-one", (), ("", "probe"), oversubscribed=(TINY, MEDIUM)),
    Row("query", variants=tuple(QUERIES.split())),
)
