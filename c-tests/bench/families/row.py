"""One row of the wide benchmark's table, and the probes that a seed draws from it."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20

# The least and the most bytes of a size that is drawn. Every size is a multiple of 8.
Span = tuple[int, int]
TINY = (8, 64)
SHORT = (72, 4 * KIB)
MEDIUM = (4 * KIB, 128 * KIB)
LONG = (128 * KIB, 2 * MIB)
ODD_RANKS = (3, 5, 7, 9, 11)


@dataclass(frozen=True)
class Row:
    """A probe of the program's `probes` table, run in each of `variants` at a size from each span.

    A variant is words between slashes, which the probe asks for with `has`. Spans under
    `oversubscribed` run on an odd number of ranks. `None` stands for a probe that has no size.
    """

    name: str
    sizes: tuple[Span | None, ...] = (None,)
    variants: tuple[str, ...] = ("",)
    oversubscribed: tuple[Span | None, ...] = ()

    def draw(self, seed: int) -> Iterator[tuple[int, str]]:
        """The ranks and the name of each probe. Other rows do not change what this one draws."""
        for variant in self.variants:
            name = f"{self.name}/{variant}".rstrip("/")
            dice = random.Random(f"{seed} {name}")
            for span in self.sizes:
                yield 2, name + _size(span, dice)
            for span in self.oversubscribed:
                ranks = dice.choice(_odd_ranks(seed))
                yield ranks, f"{name}{_size(span, dice)}@{ranks}"


def _odd_ranks(seed: int) -> list[int]:
    """Each count costs every contender a launch, so a seed uses only two."""
    return random.Random(seed).sample(ODD_RANKS, 2)


def _size(span: Span | None, dice: random.Random) -> str:
    if span is None:
        return ""
    size = math.exp(dice.uniform(math.log(span[0]), math.log(span[1] + 8)))
    return f"={max(span[0], int(size) // 8 * 8)}"
