"""The figures of an inspection. Make them inside `style.paper()`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lstm_research.arithmetic import ceil_div
from lstm_research.inspection.views import CLOSED, OPEN, LayerView, View
from lstm_research.reports.render import style

_DECADES = 12
_MOST_STEP_LABELS = 48
_MOST_HEADS = 12


def gradient_flow(views: Sequence[View]) -> Figure:
    """The gradient's norm against the distance back in time, with a line for each model."""
    figure, (axes,) = style.panels(extra=0.15 * ceil_div(len(views), 2))
    flows = [np.where(np.isfinite(view.flow) & (view.flow > 0), view.flow, np.nan) for view in views]
    for index, (view, flow) in enumerate(zip(views, flows, strict=True)):
        axes.plot(flow, label=style.literal(view.label), markevery=max(1, len(flow) // 8), **style.line(index))
    if not np.isnan(shown := np.concatenate(flows)).all():
        # A gradient that vanishes would otherwise squeeze all the others into one band.
        top = np.nanmax(shown)
        axes.set(yscale="log", ylim=(max(np.nanmin(shown) / 3, min(top, 1) / 10**_DECADES), 3 * top))
    axes.set(xlabel="steps back from the last output", ylabel="norm of ∂ output / ∂ input")
    axes.grid()
    figure.legend(loc="outside lower center", ncols=2 if max(len(view.label) for view in views) < 26 else 1)
    return figure


def gates(view: View, layer: LayerView) -> Figure:
    """Every value, with a row for each unit and a column for each step."""
    figure, panels = _titled(view, layer, len(layer.values), across=1, height=0.85)
    figure.set_size_inches(style.PAGE_WIDTH, max(2, figure.get_figheight()))
    for axes, (name, values) in zip(panels, layer.values.items(), strict=True):
        limit = float(np.max(abs(values), where=np.isfinite(values), initial=0)) or 1
        if name in layer.gates:
            _heat_map(axes, values.T, style.SEQUENTIAL, 0, max(limit, 1))
        else:
            _heat_map(axes, values.T, style.DIVERGING, -limit, limit)
        axes.set_title(style.literal(layer.title(name)), loc="left", pad=2)
        axes.set_ylabel(layer.column_kind(name))
        axes.tick_params(labelbottom=axes is panels[-1])
    inputs = view.labels.inputs
    if len(inputs) <= _MOST_STEP_LABELS and max(map(len, inputs)) <= 3:
        panels[-1].set_xticks(range(len(inputs)), map(style.literal, inputs), fontsize=6)
        panels[-1].set_xlabel("input at each step")
    else:
        panels[-1].set_xlabel("step")
    return figure


def units(view: View, layer: LayerView) -> Figure:
    """How often each unit's gates are saturated, and its time scale."""
    figure, panels = _titled(view, layer, 1 if layer.time_scales is None else 2, across=2, height=2.3)
    kind = layer.column_kind(layer.gates[0])
    for index, gate in enumerate(layer.gates):
        look: dict[str, Any] = style.line(index) | {"linestyle": "none"}
        panels[0].plot(*layer.saturation(gate), label=style.literal(layer.title(gate)), alpha=0.7, **look)
    panels[0].plot([0, 1], [1, 0], color=style.GREY, linewidth=0.5)
    panels[0].set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), title=f"Saturation, a point for each {kind}")
    panels[0].set(xlabel=f"share of steps closed (< {CLOSED})", ylabel=f"share of steps open (> {OPEN})")
    panels[0].legend(loc="upper right")
    if layer.time_scales is not None:
        _time_scales(panels[1], layer.time_scales, len(view.labels.inputs), kind)
    return figure


def attention(view: View, layer: LayerView) -> Figure:
    """The attention map of each of the first heads."""
    assert layer.attention is not None
    heads = layer.attention[:_MOST_HEADS]
    figure, panels = _titled(view, layer, len(heads), across=4, height=1.6 if len(heads) > 2 else 2.6)
    for head, (axes, weights) in enumerate(zip(panels, heads, strict=True)):
        # Early queries have few keys to share their weight, and would set the scale for all.
        largest = np.maximum(weights.max(-1, keepdims=True), np.finfo(weights.dtype).tiny)
        _heat_map(axes, weights / largest, style.SEQUENTIAL, 0, 1, bar=0.05 if axes is panels[-1] else 0)
        axes.set(title=f"head {head + 1} of {len(layer.attention)}", xlabel="key step", ylabel="query step")
    figure.supxlabel("Attention weight, over the largest in its row", fontsize=7)
    return figure


def _time_scales(axes: Axes, scales: Float[np.ndarray, " units"], steps: int, kind: str) -> None:
    endless = np.isinf(scales)
    top = 3 * np.max(scales, where=np.isfinite(scales), initial=steps)
    axes.plot(np.where(endless, np.nan, np.maximum(scales, 0.01)), "o")
    if endless.any():
        axes.plot(np.where(endless, top, np.nan), "^", label="never forgets")
    axes.axhline(steps, color=style.GREY, linestyle=":", label="length of the example")
    axes.set(yscale="log", xlabel=kind, ylabel="steps", title="Time scale")
    axes.set_ylim(np.clip(np.nanmin(scales, initial=1), 0.01, None) / 3, 8 * top)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(loc="upper right", ncols=2)


def _heat_map(
    axes: Axes, values: Float[np.ndarray, "rows columns"], colours: str, low: float, high: float, bar: float = 0.012
) -> None:
    """`bar` is the colour bar's width, as a share of the panel's."""
    image = axes.imshow(values, colours, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    if bar:
        axes.figure.colorbar(image, cax=axes.inset_axes((1.01, 0, bar, 1)))


def _titled(view: View, layer: LayerView, count: int, across: int, height: float) -> tuple[Figure, list[Axes]]:
    figure, panels = style.panels(count, across, height, extra=0.45)
    figure.suptitle(style.literal(f"{view.label} on {view.task}, {layer.name}"))
    return figure, panels
