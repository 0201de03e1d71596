"""These are the names by which `tune` knows the runner."""

from streamclf.cli.reporting import run_with_progress as feed
from streamclf.files.runner import require_records as need_records
from streamclf.files.runner import write_record as write_metrics

__all__ = ["feed", "need_records", "write_metrics"]
