"""`training`, `live`, `confusion` and `delay`: what was learned, and from what."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from IPython.core.getipython import get_ipython
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from rltoolkit.dataset.dataset import Dataset
from rltoolkit.episode import count_of
from rltoolkit.viz.plot import style
from rltoolkit.viz.plot.distributions import class_names
from rltoolkit.viz.plot.following import png_of

if TYPE_CHECKING:  # These load torch.
    from rltoolkit.bc.policy import Policy
    from rltoolkit.bc.run import Run
    from rltoolkit.episode import Demos

_METRICS = {
    "loss": "loss (nats a step)",
    "accuracy": "validation accuracy",
    "error": "validation error (each head's units)",
}
_PPO_METRICS = {"return": "mean return of an episode", "divergence": "nats a step"}
_MOST_POINTS, _FEWEST_EPISODES = 40, 20
# Training gets at least this many times as long as the drawing of its curves took.
_REST = 10
_MOST_WRITTEN, _MOST_CLASSES, _NUMBER_BINS = 12, 48, 40


def training(run: Run | Any, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A run's curves by epoch, with the epoch that was kept; or a PPO's, by step.

    For a run, ``metric`` is ``"loss"``, with the habit's as a baseline, or for a line a head its
    ``"accuracy"`` or, if continuous, ``"error"``. For the PPO of `Policy.to_ppo`, it is
    ``"return"`` or ``"divergence"``. The first is the default.
    """
    metrics = _PPO_METRICS if "divergence" in run.history else _METRICS
    if (metric := metric or next(iter(metrics))) not in metrics:
        raise ValueError(f"metric must be one of {', '.join(metrics)}, not {metric!r}.")
    if metrics is _PPO_METRICS:
        return _ppo_curves(run, metric, style.axes(ax, 6.5, 3.2))
    history, ax = run.history, style.axes(ax, 6.5, 3.2)
    curves = _curves(run, metric)
    if history.empty or not curves:
        reason = "No epoch has ended." if history.empty else f"No head has an {metric}."
        return style.nothing(ax, "Training", reason)
    handles = [
        ax.plot(
            history.index,
            history[column],
            color=style.hue(position),
            linestyle=style.DASHES[position % 4],
            marker="." if len(history) <= 30 else "",
        )[0]
        for position, column in enumerate(curves)
    ]
    labels = [style.plain(label, 20) for label in curves.values()]
    handles.append(ax.axvline(run.kept, color=style.color("grey"), linewidth=0.8, zorder=0))
    labels.append(f"kept: epoch {run.kept}")
    style.legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    last = run.config["epochs"] if run.stopped == "running" else len(history)
    ax.set(xlabel="epoch", ylabel=_METRICS[metric], xlim=(0.5, last + 0.5))
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    if metric == "accuracy":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color=style.color("line"))
    state = {"running": "", "finished": "", "early": ", stopped early"}
    progress = f"epoch {len(history)} of {run.config['epochs']}"
    return style.finish(
        ax, f"{metric.capitalize()}: {progress}{state.get(run.stopped, f', {run.stopped}')}"
    )


def _ppo_curves(model: Any, metric: str, ax: Axes) -> Axes:
    history, title = model.history, "Return" if metric == "return" else "Divergence from the clone"
    if history[metric].isna().all():
        return style.nothing(ax, title, f"No {'update' if history.empty else 'episode'} has ended.")
    curves = {metric: "in all episodes"}
    if metric == "return" and history["return_with_clone"].notna().any():
        curves["return_with_clone"] = "with the clone on another side"
    handles = [
        ax.plot(*_pooled(history, column), f".{dash}", color=style.hue(n))[0]
        for n, (column, dash) in enumerate(zip(curves, style.DASHES, strict=False))
    ]
    if len(curves) > 1:
        style.legend(ax, handles, list(curves.values()))
    ax.set(xlabel="steps", ylabel=_PPO_METRICS[metric], xlim=(0, 1.02 * history["steps"].max()))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.grid(axis="y", color=style.color("line"))
    return style.finish(ax, title + ", interrupted" * (model.stopped == "interrupted"))


def _pooled(history: Any, column: str) -> tuple[Any, Any]:
    """Steps and values, with updates joined until a point has enough episodes to say something."""
    by_episode = column.startswith("return")
    counts = (
        history[column.replace("return", "episodes")] if by_episode else history[column].notna()
    )
    enough = max(counts.sum() / _MOST_POINTS, _FEWEST_EPISODES if by_episode else 1)
    points = ((counts.cumsum() - counts) // enough).clip(upper=max(counts.sum() // enough - 1, 0))
    sums = history[["steps", column]].mul(counts, axis=0).assign(count=counts).groupby(points).sum()
    return sums["steps"] / sums["count"], sums[column] / sums["count"]


def _curves(run: Run, metric: str) -> dict[str, str]:
    """A label for each column of the history that shows ``metric``."""
    if metric == "loss":
        named = {
            "train_loss": "training",
            "val_loss": "validation",
            "val_habit_loss": "habit alone",
        }
        return {name: label for name, label in named.items() if name in run.history}
    prefix = f"val_{metric}_"
    return {name: name.removeprefix(prefix) for name in run.history if name.startswith(prefix)}


def live() -> Callable[[Run], None]:
    """A callback for `clone` or a PPO's ``learn`` that keeps the curves up to date in a notebook.

    It skips epochs that come too fast to draw, but never the last. Elsewhere it does nothing.
    """
    output: Any = None
    epochs, due, ended = 0, 0.0, False

    def show(run: Run) -> None:
        nonlocal output, epochs, due, ended
        if getattr(get_ipython(), "kernel", None) is None:
            return
        if ended or len(run.history) < epochs:  # Another run, which gets a picture of its own.
            output, due = None, 0.0
        epochs, ended, began = len(run.history), run.stopped != "running", time.perf_counter()
        if began < due and run.stopped == "running":
            return
        metrics = [metric for metric in _METRICS if _curves(run, metric)] or list(_PPO_METRICS)
        # Not pyplot's, or the notebook would show every epoch's figure when the cell ends.
        figure = Figure(figsize=(4.8 * len(metrics), 3), layout="constrained")
        for metric, ax in zip(
            metrics, figure.subplots(1, len(metrics), squeeze=False)[0], strict=True
        ):
            training(run, metric, ax=ax).spines[["top", "right"]].set_visible(False)
        picture = {"image/png": png_of(figure, 100), "text/plain": "<training curves>"}
        if output is None:
            output = display(picture, raw=True, display_id=True)
        else:
            output.update(picture, raw=True)
        due = began + (1 + _REST) * (time.perf_counter() - began)

    return show


def confusion(
    policy: Policy, data: Dataset | Demos, head: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """What the policy chose when the player gave each input; each row adds up to 100%.

    As in `evaluate`, that is its likeliest action without guidance.
    ``head`` is the first by default. A continuous one is cut into bins.
    """
    from rltoolkit.bc.evaluation import prepared
    from rltoolkit.bc.scores import Scored, misses
    from rltoolkit.dataset.labels import as_labels

    names = [each.name for each in policy.spec.heads]
    if head is not None and head not in names:
        raise ValueError(f"This policy has no head {head!r}. It has {', '.join(names)}.")
    column = 0 if head is None else names.index(head)
    spec, scored = policy.spec.heads[column], Scored.of(policy, prepared(policy, data, {}))
    given, chosen = scored.actions[:, column], scored.chosen[:, column]
    wrong, error = misses(spec, chosen, given)
    if spec.discrete:
        given, labels = as_labels(given[:, None], [spec])[:, 0], class_names(spec)
        result = f"accuracy {1 - wrong.mean():.1%}"
        if spec.size > _MOST_CLASSES:
            common = np.argsort(-np.bincount(given.astype(int), minlength=spec.size), kind="stable")
            places = np.argsort(common).clip(max=_MOST_CLASSES - 1)
            given, chosen = places[given.astype(int)], places[chosen.astype(int)]
            labels = [*(labels[number] for number in common[: _MOST_CLASSES - 1]), "others"]
    else:
        degrees = "°" if spec.kind == "angle" else ""
        given = given % 360 if degrees else given
        edges = np.histogram_bin_edges([0, 360] if degrees else np.r_[given, chosen], _NUMBER_BINS)
        given, chosen = (np.digitize(values, edges[1:-1]) for values in (given, chosen))
        labels = [f"{middle:.3g}{degrees}" for middle in (edges[1:] + edges[:-1]) / 2]
        result = f"mean error {error.mean():.3g}{degrees}"
    size = len(labels)
    cells = given.astype(int) * size + chosen.astype(int)
    counts = np.bincount(cells, minlength=size * size).reshape(size, size)
    totals = counts.sum(axis=1)
    shares = counts / np.where(totals, totals, np.nan)[:, None]

    side = float(np.clip(0.42 * size, 1.8, 3.8))
    ax, written = style.axes(ax, side + 2.6, side + 0.9), size <= _MOST_WRITTEN
    texts = [[f"{100 * s:.0f}" if s >= 0.005 else "" for s in row] for row in shares if written]
    image = style.matrix(ax, shares, texts, top=1)
    ax.figure.colorbar(image, ax=ax, format=PercentFormatter(1), label="share of the row")
    labels = [style.plain(label, 16) for label in labels]
    shown = range(0, size, 1 if written or spec.kind == "categorical" else size // 8)
    long = size * max(map(len, labels)) > 40 and (written or spec.kind == "categorical")
    turned: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if long else {}
    ax.set_xticks(shown, [labels[n] for n in shown], **turned)
    ax.set_yticks(shown, [labels[n] + f" ({totals[n]:,})" * written for n in shown])
    ax.set(xlabel="the policy chose", ylabel="the player gave" + " (steps)" * written)
    return style.finish(ax, f"{style.plain(spec.name, 24)}: {result}")


def delay(dataset: Dataset, *, ax: Axes | None = None) -> Axes:
    """The evidence for a reaction delay, from ``featurize(..., delay="auto")``.

    The curve is how sharply a state foretells a new input so many steps later.
    """
    curve, basis, fps = dataset.delay_curve, dataset.delay_basis, dataset.spec.fps
    if curve is None or basis is None:
        raise ValueError("This dataset's delay was given. Estimate it with delay='auto'.")
    ax = style.axes(ax, 6.5, 3.2)
    if curve.isna().all():
        return style.nothing(ax, "Reaction delay", "There are too few steps to estimate it.")
    ax.plot(curve.index, curve, marker="o", markersize=4, color=style.hue(0))
    ax.axvline(dataset.delay, color=style.hue(1), linestyle="--", zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel("delay (steps" + (f" of {1000 / fps:.0f} ms)" if fps else ")"))
    ax.set_ylabel("jump in a new input's\nprobability")
    ax.grid(axis="y", color=style.color("line"))
    found = count_of(dataset.delay, "step")
    found += f", {1000 * dataset.delay / fps:.0f} ms" if fps else ""
    titles = {
        "peak": found,
        "hump": f"it varies, from about {found}",
        "assumed": f"no clear peak, so {count_of(dataset.delay, 'step')} assumed",
    }
    if basis == "hump" and curve.idxmax() == 0:
        note = "an echo of\nthe input"
        ax.annotate(note, (0, curve[0]), (8, 0), textcoords="offset points", va="top", size="small")
    return style.finish(ax, f"Reaction delay: {titles[basis]}")
