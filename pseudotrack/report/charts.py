"""Small SVG charts. They are drawn here, so that the page shows them and prints without any script."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from pseudotrack.report.markup import tag

_WIDTH, _HEIGHT = 300, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 286, 10, 148
_BINS = 20


def histogram(title: str, note: str, values: np.ndarray, is_share: bool) -> Element:
    """Of shares from 0 to 1, or of amounts from 0 up, whose last bar then holds the long tail."""
    values = values[np.isfinite(values)] * (100 if is_share else 1)
    if not len(values):
        return _figure(title, note, tag("p.empty", "Not measured in this dataset"))
    unit = "%" if is_share else " px"
    x_ticks = np.arange(0, 101, 25) if is_share else _ticks(0, np.percentile(values, 99))
    counts, edges = np.histogram(values.clip(0, x_ticks[-1]), _BINS, (0, x_ticks[-1]))
    axes = _Axes(title, x_ticks, _ticks(0, max(counts.max(), 4), whole=True))
    for count, low, high in zip(counts, edges, edges[1:], strict=False):
        span = f"{low:g}{unit} or more" if high == edges[-1] else f"{low:g} to {high:g}{unit}"
        box = {"x": axes.x(low), "y": axes.y(count), "height": round(_BOTTOM - axes.y(count), 1)}
        width = (_RIGHT - _LEFT) / _BINS - 1
        axes.svg.append(tag("rect.bar", tag("title", f"{span}: {count:,} clips"), width=width, **box))
    return _figure(title, note, axes.svg, f"median {np.median(values):.3g}{unit}")


def curve(
    title: str, note: str, steps: Sequence[int], values: Sequence[float | None], is_score: bool = False
) -> Element:
    """A score gets an axis of a few points at least, so that noise does not look like a trend."""
    points = np.array([steps, values], float).T
    points = points[np.isfinite(points[:, 1])]
    if not len(points):
        return _figure(title, note, tag("p.empty", "Not measured in this run"))
    low, high = points[:, 1].min() - 2 * is_score, points[:, 1].max() + 2 * is_score
    axes = _Axes(title, _ticks(0, points[-1, 0], whole=True), _ticks(low, high))
    axes.svg.append(tag("polyline.line", points=" ".join(f"{axes.x(x)},{axes.y(y)}" for x, y in points)))
    for x, y in points if len(points) <= 25 else ():
        label = tag("title", f"step {x:,.0f}: {y:.4g}")
        axes.svg.append(tag("circle.bar", label, cx=axes.x(x), cy=axes.y(y), r=3))
    ends = 1 if is_score else max(1, len(points) // 4)  # one step's loss is mostly its batch's
    first, last = points[:ends, 1].mean(), points[-ends:, 1].mean()
    return _figure(title, note, axes.svg, f"{first:.3g} → {last:.3g}")


def share_bar(share: float) -> Element:
    bar = tag("svg.share", tag("rect.bar", width=f"{share:.1%}", height="100%"), aria_hidden="true")
    return tag("span.nowrap", bar, f"{share:.0%}")


def _figure(title: str, note: str, body: Element, headline: str = "") -> Element:
    return tag("figure.card", tag("h4", title, tag("span", headline)), body, tag("figcaption", note))


class _Axes:
    def __init__(self, title: str, x_ticks: np.ndarray, y_ticks: np.ndarray) -> None:
        self._x_range, self._y_range = x_ticks[[0, -1]], y_ticks[[0, -1]]
        self.svg = tag("svg.chart", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
        for tick in y_ticks:
            y = self.y(tick)
            self.svg.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y))
            self.svg.append(tag("text", _short(tick), x=_LEFT - 6, y=y + 4, text_anchor="end"))
        for tick in x_ticks:
            self.svg.append(tag("text", _short(tick), x=self.x(tick), y=_BOTTOM + 16, text_anchor="middle"))

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self._x_range, (_LEFT, _RIGHT))), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self._y_range, (_BOTTOM, _TOP))), 1)


def _ticks(low: float, high: float, whole: bool = False) -> np.ndarray:
    """A few round numbers that enclose the range."""
    high = high if high - low > 1e-4 * abs(high) else low + 1
    least = max((high - low) / 5, whole)
    step = min(each for each in 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10]) if each >= least)
    return np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step


def _short(value: float) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"
