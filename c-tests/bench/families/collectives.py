"""The rows of the program in collectives/."""

from bench.families.row import LONG, MEDIUM, SHORT, TINY, Row, Span

ALL = (TINY, SHORT, MEDIUM, LONG)
SMALL = (TINY[0], SHORT[1])
LARGE = (MEDIUM[0], LONG[1])
# With a block for each of eleven ranks, a longer one would take all of a probe's time.
BLOCK = (SHORT[0], MEDIUM[1])
ANY_BLOCK = (TINY[0], MEDIUM[1])
NO_SIZE = (None,)


def _rows(
    names: str,
    sizes: tuple[Span | None, ...],
    variants: tuple[str, ...],
    oversubscribed: tuple[Span | None, ...],
) -> tuple[Row, ...]:
    return tuple(Row(name, sizes, variants, oversubscribed) for name in names.split())


ROWS: tuple[Row, ...] = (
    *_rows("barrier", NO_SIZE, ("blocking", "nonblocking", "persistent", "inter"), NO_SIZE),
    *_rows("bcast reduce", ALL, ("", "turns"), (TINY, BLOCK, LONG)),
    *_rows("gather scatter", ALL, ("", "turns"), (TINY, BLOCK)),
    *_rows("gatherv scatterv", (SMALL, LARGE), ("", "turns"), (ANY_BLOCK,)),
    *_rows(
        "bcast reduce gather scatter",
        (SMALL, LARGE),
        ("nonblocking/turns", "persistent"),
        (ANY_BLOCK,),
    ),
    *_rows("allreduce", ALL, ("", "nonblocking"), (TINY, BLOCK, LONG)),
    *_rows("allgather alltoall", ALL, ("", "nonblocking"), (TINY, BLOCK)),
    *_rows("allreduce allgather alltoall", (SMALL, LARGE), ("persistent",), (ANY_BLOCK,)),
    *_rows(
        "allgatherv alltoallv alltoallw reduce_scatter reduce_scatter_block scan exscan",
        ALL,
        ("",),
        (TINY, BLOCK),
    ),
    *_rows(
        "allgatherv alltoallv reduce_scatter scan", (SMALL, LARGE), ("nonblocking",), (ANY_BLOCK,)
    ),
    *_rows(
        "allreduce", (SMALL, LARGE), ("user", "user/nonblocking", "in-place", "inter"), (ANY_BLOCK,)
    ),
    *_rows("reduce scan", (SMALL, LARGE), ("user",), (ANY_BLOCK,)),
    *_rows("maxloc", (TINY, SHORT, LARGE), ("", "rooted"), (ANY_BLOCK,)),
    *_rows("neighbor_allgather neighbor_alltoall", ALL, ("",), (TINY, BLOCK)),
    *_rows(
        "neighbor_allgatherv neighbor_alltoallv neighbor_alltoallw",
        (SMALL, LARGE),
        ("",),
        (ANY_BLOCK,),
    ),
    *_rows("neighbor_alltoall", (SMALL, LARGE), ("nonblocking", "persistent"), (ANY_BLOCK,)),
    *_rows("allreduce bcast alltoall", (SMALL, MEDIUM, LONG), ("overlap",), (ANY_BLOCK,)),
    *_rows(
        "comm_dup comm_idup comm_split comm_split_type comm_create comm_create_group "
        "cart_create cart_sub dist_graph_create dist_graph_create_adjacent "
        "intercomm_create intercomm_merge",
        NO_SIZE,
        ("",),
        NO_SIZE,
    ),
)
