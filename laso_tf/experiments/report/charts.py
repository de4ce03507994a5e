"""Charts, as images to embed in a page."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from laso_tf.data.pages import data_url

Curves = Mapping[str, tuple[Sequence[float], Sequence[float]]]
"""The x and y values of each named line."""

_FLOOR = 1e-7  # On a log scale, a loss that is zero but for rounding would flatten all the others.
_CURVE_TITLES = {
    "loss": "Training losses",
    "val_loss": "Validation losses",
    "learning_rate": "Learning rates",
    "mAP": "mAP, seen labels",
    "unseen_mAP": "mAP, unseen labels",
    "iou@1": "IoU@1",
}


def line_chart(
    title: str,
    x_label: str,
    curves: Curves,
    log: bool = False,
    size: tuple[float, float] = (3.7, 2.9),
    dashed: Curves | None = None,
) -> str:
    """A `dashed` line takes the colour of the curve with its name."""
    figure = Figure(size, layout="constrained")
    axes = figure.subplots()
    for name, (x, y) in curves.items():
        (line,) = axes.plot(x, y, marker="o", markersize=3, label=name.replace("$", r"\$"))
        if dashed and name in dashed:
            axes.plot(*dashed[name], linestyle="--", linewidth=1, color=line.get_color())
    axes.set(title=title, xlabel=x_label, yscale="log" if log else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(fontsize=8, frameon=False, ncols=3, loc="outside lower center")
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return data_url(svg.getvalue(), "image/svg+xml")


def training_curves(history: Sequence[Mapping[str, float]]) -> dict[str, str]:
    """One chart for each kind of logged value, by title."""
    charts = {}
    for kind, title in _CURVE_TITLES.items():
        log = kind in ("loss", "val_loss", "learning_rate")
        if curves := _logged(history, kind, log):
            analytic = _logged(history, f"analytic/{kind}", log)
            heading = f"{title}\n(dashed: analytic)" if analytic else title
            charts[title] = line_chart(heading, "epoch", curves, log, dashed=analytic)
    return charts


def _logged(history: Sequence[Mapping[str, float]], kind: str, log: bool) -> Curves:
    """The values named `kind` or `kind/…`, by the last part of their names."""
    curves: dict[str, tuple[list[float], list[float]]] = {}
    for logs in history:
        for name, value in logs.items():
            if f"{name}/".startswith(f"{kind}/") and (value > _FLOOR or not log):
                epochs, values = curves.setdefault(name.rpartition("/")[2], ([], []))
                epochs.append(logs["epoch"])
                values.append(value)
    return curves
