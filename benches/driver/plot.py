"""Draws ping-pong latency and bandwidth from the sweep's JSON and the rows that floor.c prints."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Curve = dict[int, float]  # {bytes: microseconds one way}

LATENCY_BYTES_MAX = 16 << 10
STYLES: dict[str, dict[str, Any]] = {
    "openmpi": {"label": "Open MPI", "color": "#0072b2"},
    "mpich": {"label": "MPICH", "color": "#009e73"},
    "impi": {"label": "Intel MPI", "color": "#cc79a7"},
    "rmpi": {"label": "rmpi", "color": "#d55e00", "linewidth": 2.5},
    "rmpi-c": {"label": "rmpi, from C", "color": "#e69f00"},
    "base": {"label": "base", "color": "#d55e00", "linestyle": "--"},
    "base-c": {"label": "base, from C", "color": "#e69f00", "linestyle": "--"},
    "floor": {"label": "no library", "color": "#555555", "linestyle": ":", "marker": "."},
}
FLOORS = {"shm": ("one_cache_line", "pipeline", "cma_pull", "cma_push_pull"), "tcp": ("tcp",)}
TITLES = {"shm": "Shared memory", "tcp": "Loopback tcp"}


def floor_of(fabric: str, rows: list[str]) -> Curve:
    """At each size, the fastest bare way from one process to another."""
    curve: Curve = {}
    for row in rows:
        case, value = row.split(",")
        way, digits = case.rsplit("_", 1)
        if way in FLOORS[fabric]:
            size = max(int(digits), 1)
            curve[size] = min(float(value), curve.get(size, float("inf")))
    return curve


def draw(latency: Axes, bandwidth: Axes, name: str, curve: Curve) -> None:
    small = sorted(size for size in curve if size <= LATENCY_BYTES_MAX)
    large = sorted(size for size in curve if size >= 1024)
    latency.plot(small, [curve[size] for size in small], **STYLES[name])
    bandwidth.plot(large, [size / curve[size] / 1e3 for size in large], **STYLES[name])


def size_label(size: float, _position: int) -> str:
    unit, name = next(
        pair for pair in ((1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")) if size >= pair[0] or pair[0] == 1
    )
    return f"{size / unit:g} {name}"


def draw_figure(sweep: Path, floor: Path, png: Path) -> None:
    results, floor_rows = json.loads(sweep.read_text()), floor.read_text().split()
    fabrics = [fabric for fabric in FLOORS if any("pingpong" in case for case in results.get(f"{fabric}_2", ()))]
    if not fabrics:
        sys.exit(f"{sweep} holds no pingpong")
    figure = Figure(figsize=(9, 2.9 * len(fabrics)), layout="constrained")
    for fabric, (latency, bandwidth) in zip(fabrics, figure.subplots(len(fabrics), 2, squeeze=False), strict=True):
        curves: dict[str, Curve] = {name: {} for name in STYLES} | {"floor": floor_of(fabric, floor_rows)}
        for case, row in results[f"{fabric}_2"].items():
            op, size = case.split("_")
            for name, values in row.items() if op == "pingpong" else ():
                curves[name][int(size)] = statistics.median(microseconds for microseconds, _distance in values)
        for name, curve in curves.items():
            if curve:
                draw(latency, bandwidth, name, curve)
        latency.set(title=f"{TITLES[fabric]}: latency", ylabel="µs one way")
        bandwidth.set(title=f"{TITLES[fabric]}: bandwidth", ylabel="GB/s")
        for axes in (latency, bandwidth):
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter(size_label)
            axes.locator_params(axis="x", numticks=6)
            axes.set_ylim(bottom=0)
            axes.grid(alpha=0.3)
    figure.axes[0].legend(frameon=False)
    figure.savefig(png, dpi=90)
