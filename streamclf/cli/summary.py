"""This module prints a metrics record for people."""

from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from rich.table import Table

from streamclf.cli.printer import TablePrinter
from streamclf.files.runner import RunTotals

_Metrics = Mapping[str, Any]
_MOST_CLASSES = 12
_SCORES = {"kappa": "kappa", "kappa_temporal": "temporal kappa", "macro_f1": "macro F1",
           "log_loss": "log loss", "roc_auc": "ROC AUC",
           "average_precision": "average precision"}  # fmt: skip
_BASELINES = {"majority": "always the commonest class", "no_change": "always the previous label"}


def print_summary(metrics: _Metrics, title: str, totals: RunTotals, file: TextIO) -> None:
    """Print the counts, the scores beside their baselines, each class, and any warnings."""
    printer = TablePrinter(file)
    printer.line(title, "bold")
    printer.line(", ".join(_counts(metrics, totals)))
    if metrics["scored"]:
        printer.show(_scores(metrics, printer))
        printer.show(_classes(metrics, printer))
    for warning in metrics["warnings"]:
        printer.line()
        printer.line(f"Warning: {warning}", "yellow")


def _counts(metrics: _Metrics, totals: RunTotals) -> Iterator[str]:
    yield f"{totals.events:,} events in {totals.seconds:.1f} s"
    if metrics["events"] > totals.events:
        yield f"{metrics['events']:,} with those of the loaded model"
    yield f"{metrics['scored']:,} scored"
    counts = {
        "abstained": metrics["abstained"],
        "rejected": metrics["rejected"],
        "re-sent": metrics["duplicates"],
        "corrected": metrics["corrections"],
        "with an id used before": metrics["reused_ids"],
        "updated with a label": metrics["updates"],
        "edited": metrics["edits"],
        "mistimed": metrics["mistimed"],
        "hidden and left unlabelled": metrics["labels"]["censored"],
        "labels unmatched": metrics["labels"]["unmatched"],
    }
    yield from (f"{count:,} {name}" for name, count in counts.items() if count)
    if drifts := metrics["drift"] and metrics["drift"]["count"]:
        yield "drift seen " + ("once" if drifts == 1 else f"{drifts:,} times")


def _scores(metrics: _Metrics, printer: TablePrinter) -> Table:
    table, spans = printer.table("", "all", "recent"), (metrics, metrics["recent"])
    table.add_row("accuracy", *(_percent(span["accuracy"]) for span in spans), style="bold green")
    for key, name in _BASELINES.items():
        table.add_row(
            f"  {name}", *(_percent(span["baselines"][key]) for span in spans), style="dim"
        )
    for key, name in _SCORES.items():
        if metrics.get(key) is not None:
            table.add_row(name, *(_decimal(span.get(key)) for span in spans))
    return table


def _classes(metrics: _Metrics, printer: TablePrinter) -> Table:
    table = printer.table("class", "events", "precision", "recall", "F1")
    table.add_column("most often taken for", overflow="fold")
    ranked = sorted(metrics["classes"].items(), key=lambda item: (-item[1]["support"], item[0]))
    for name, scores in ranked[:_MOST_CLASSES]:
        mistakes = {k: n for k, n in metrics["confusion"].get(name, {}).items() if n and k != name}
        worst = max(mistakes, key=mistakes.__getitem__, default=None)
        table.add_row(
            printer.escape(name[:40]),
            f"{scores['support']:,.10g}",
            *(_percent(scores[key]) for key in ("precision", "recall", "f1")),
            "" if worst is None else printer.escape(f"{worst[:40]} ({mistakes[worst]:,.10g})"),
        )
    if len(ranked) > _MOST_CLASSES:
        table.add_row(f"and {len(ranked) - _MOST_CLASSES} more", style="dim")
    return table


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def _decimal(score: float | None) -> str:
    return "-" if score is None else f"{score:.4f}"
