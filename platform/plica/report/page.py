"""report.html, drawn from the summary alone, so that it holds nothing but aggregates."""

from collections.abc import Mapping, Sequence
from typing import Any

from plica import __version__
from plica.report.search import TRAINED_WITH
from plica.stats.comparisons import as_text
from plica.stats.curves import FALSE_POSITIVE_RATES
from plica.stats.metrics import METRICS
from plica.templates import templates

PLOT_SIDE = 200
UNDEFINED = "\N{EN DASH}"


def render_report(summary: Mapping[str, Any]) -> str:
    environment = templates("plica.report")
    environment.filters |= {"number": _number, "text": as_text, "counted": _counted}
    environment.globals |= {
        "METRICS": METRICS,
        "FALSE_POSITIVE_RATES": FALSE_POSITIVE_RATES.tolist(),
        "TRAINED_WITH": TRAINED_WITH,
        "points": _points,
    }
    return environment.get_template("report.html").render(run=summary, version=__version__)


def _number(value: float | None, digits: int = 2, sign: str = "") -> str:
    if value is None:
        return UNDEFINED
    return f"{value:{sign}z.{digits}f}".replace("-", "\N{MINUS SIGN}")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _points(
    xs: Sequence[float], ys: Sequence[float], bottom: float = 0, top: float = 1
) -> list[str]:
    """SVG coordinates in a square plot, whose x axis runs from 0 to 1."""
    return [
        f"{x * PLOT_SIDE:.1f},{(top - y) / (top - bottom) * PLOT_SIDE:.1f}"
        for x, y in zip(xs, ys, strict=True)
    ]
