"""A metrics record, for people."""

from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from streamclf.cli.feeding import Work
from streamclf.errors import printable

Metrics = Mapping[str, Any]
_MOST_CLASSES = 12
_SCORES = {"kappa": "kappa", "kappa_temporal": "temporal kappa", "macro_f1": "macro F1",
           "log_loss": "log loss", "roc_auc": "ROC AUC",
           "average_precision": "average precision"}  # fmt: skip
_BASELINES = {"majority": "always the commonest class", "no_change": "always the previous label"}


def print_summary(metrics: Metrics, title: str, work: Work, screen: TextIO) -> None:
    console = Console(file=screen, markup=False, emoji=False, highlight=False)

    def safe(text: str) -> str:
        return printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)

    console.print(safe(title), style="bold", soft_wrap=True)
    console.print(", ".join(_counts(metrics, work)), soft_wrap=True)
    if metrics["scored"]:
        for part in (_scores(metrics), _classes(metrics, safe)):
            console.print()
            console.print(part)
    for warning in metrics["warnings"]:
        console.print(f"\nWarning: {safe(warning)}", style="yellow", soft_wrap=True)


def _counts(metrics: Metrics, work: Work) -> Iterator[str]:
    yield f"{work.events:,} events in {work.seconds:.1f} s"
    if metrics["events"] > work.events:
        yield f"{metrics['events']:,} with those of the loaded model"
    yield f"{metrics['scored']:,} scored"
    counts = {
        "abstained": metrics["abstained"],
        "rejected": metrics["rejected"],
        "re-sent": metrics["duplicates"],
        "corrected": metrics["corrections"],
        "with an id used before": metrics["reused_ids"],
        "labels unmatched": metrics["labels"]["unmatched"],
        "drifts": metrics["drift"] and metrics["drift"]["count"],
    }
    yield from (f"{count:,} {name}" for name, count in counts.items() if count)


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, heading in enumerate(headings):
        table.add_column(heading, justify="right" if at else "left", overflow="fold")
    return table


def _scores(metrics: Metrics) -> RenderableType:
    table, spans = _table("", "all", "recent"), (metrics, metrics["recent"])
    table.add_row("accuracy", *(_percent(span["accuracy"]) for span in spans), style="bold green")
    for key, name in _BASELINES.items():
        table.add_row(
            f"  {name}", *(_percent(span["baselines"][key]) for span in spans), style="dim"
        )
    for key, name in _SCORES.items():
        if metrics.get(key) is not None:
            table.add_row(name, *(_decimal(span.get(key)) for span in spans))
    return table


def _classes(metrics: Metrics, safe: Any) -> RenderableType:
    table = _table("class", "events", "precision", "recall", "F1")
    table.add_column("most often taken for", overflow="fold")
    ranked = sorted(metrics["classes"].items(), key=lambda item: (-item[1]["support"], item[0]))
    for name, scores in ranked[:_MOST_CLASSES]:
        mistakes = {k: n for k, n in metrics["confusion"].get(name, {}).items() if n and k != name}
        worst = max(mistakes, key=mistakes.__getitem__, default=None)
        table.add_row(
            Text(safe(name[:40])),
            f"{scores['support']:,}",
            *(_percent(scores[key]) for key in ("precision", "recall", "f1")),
            Text("" if worst is None else f"{safe(worst[:40])} ({mistakes[worst]:,})"),
        )
    if len(ranked) > _MOST_CLASSES:
        table.add_row(f"and {len(ranked) - _MOST_CLASSES} more", style="dim")
    return table


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def _decimal(score: float | None) -> str:
    return "-" if score is None else f"{score:.4f}"
