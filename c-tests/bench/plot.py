"""Draws SVG pictures: the sweep's latency and bandwidth against size, and all ratios by group."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

# By contender: the microseconds for each size in bytes.
Curves = Mapping[str, Mapping[int, float]]

WIDTH, HEIGHT, LEFT, TOP, GAP = 380, 280, 60, 60, 80
COLOURS = ("#d55e00", "#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#555555", "#e69f00", "#000000")
RATIO_TICKS = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4)
SIZE_LABELS = {8: "8", 256: "256", 8 << 10: "8k", 256 << 10: "256k", 8 << 20: "8m"}


@dataclass(frozen=True)
class Axis:
    """Maps values from `least` to `most`, after `scale`, onto pixels from `start` to `end`."""

    least: float
    most: float
    start: float
    end: float
    scale: Callable[[float], float] = math.log

    def __call__(self, value: float) -> float:
        low, high = self.scale(self.least), self.scale(self.most)
        return round(
            self.start + (self.scale(value) - low) / (high - low) * (self.end - self.start)
        )


def _text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "black") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _panel(title: str, curves: Curves, left: int, y: Axis, ticks: list[float]) -> list[str]:
    sizes = [size for curve in curves.values() for size in curve]
    x = Axis(min(sizes), max(sizes), left, left + WIDTH)
    parts = [_text(left + WIDTH / 2, TOP - 10, title)]
    parts.append(_text(left + WIDTH / 2, TOP + HEIGHT + 36, "bytes"))
    for tick in ticks:
        parts.append(f'<path d="M{left} {y(tick)}h{WIDTH}" stroke="#ddd"/>')
        parts.append(_text(left - 6, y(tick) + 4, f"{tick:g}", "end"))
    for size, label in SIZE_LABELS.items():
        parts.append(f'<path d="M{x(size)} {TOP}v{HEIGHT}" stroke="#ddd"/>')
        parts.append(_text(x(size), TOP + HEIGHT + 18, label))
    # The first curve is ours, and goes on top.
    for index, curve in reversed(list(enumerate(curves.values()))):
        points = " ".join(f"{x(size)},{y(value)}" for size, value in sorted(curve.items()))
        style = f'fill="none" stroke="{COLOURS[index]}" stroke-width="{1.3 if index else 2.5}"'
        parts.append(f'<polyline points="{points}" {style}/>')
    return parts


def draw(curves: Curves) -> str:
    times = [time for curve in curves.values() for time in curve.values()]
    decades = range(math.floor(math.log10(min(times))), math.ceil(math.log10(max(times))) + 1)
    marks = [10.0**decade for decade in decades]
    latency = Axis(marks[0], marks[-1], TOP + HEIGHT, TOP)

    rates = {
        name: {size: size / time / 1000 for size, time in curve.items()}
        for name, curve in curves.items()
    }
    step = math.ceil(max(rate for curve in rates.values() for rate in curve.values()) / 5)
    bandwidth = Axis(0, 5 * step, TOP + HEIGHT, TOP, float)

    parts = _panel("Ping-pong, one way, in microseconds", curves, LEFT, latency, marks)
    ticks = [float(tick * step) for tick in range(6)]
    parts += _panel("The same in GB/s", rates, LEFT + WIDTH + GAP, bandwidth, ticks)
    for index, name in enumerate(curves):
        row, column = divmod(index, 4)
        x, y = LEFT + 230 * column, 14 + 16 * row
        parts.append(_text(x, y, f"━ {name}", "start", COLOURS[index]))
    return _picture(LEFT + 2 * WIDTH + GAP + 20, TOP + HEIGHT + 50, parts)


def _picture(width: int, height: int, parts: list[str]) -> str:
    size = f'width="{width}" height="{height}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def draw_ratios(groups: Mapping[str, Mapping[str, float]], means: Mapping[str, float]) -> str:
    """A row for each group, with a dot for each probe and a bar at the mean."""
    row, left = 44, 260
    x = Axis(RATIO_TICKS[0], RATIO_TICKS[-1], left, left + 2 * WIDTH - 100)
    bottom = 30 + row * len(groups)
    parts = [_text((x.start + x.end) / 2, 18, "Our time over the best peer's; left of 1 we win")]
    for tick in RATIO_TICKS:
        colour = "black" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} 30V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x(tick), bottom + 18, f"{tick:g}"))
    for index, (group, ratios) in enumerate(groups.items()):
        top = 36 + row * index
        parts.append(_text(left - 12, top + 20, f"{group} ({len(ratios)})", "end"))
        for number, ratio in enumerate(ratios.values()):
            place = f'cx="{x(min(max(ratio, x.least), x.most))}" cy="{top + 4 + number * 7 % 25}"'
            parts.append(f'<circle {place} r="2" fill="{COLOURS[ratio <= 1]}" opacity=".7"/>')
        parts.append(f'<path d="M{x(means[group])} {top}v32" stroke="black" stroke-width="3"/>')
    return _picture(int(x.end) + 30, bottom + 30, parts)
