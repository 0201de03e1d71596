"""The label join: a stream-stream join of events with their labels, by id.

It decides what each record is (`rules`), keeps events and early labels in a bounded state store
(`store`), moves them through a state machine (`states`, `transitions`), and writes what the model
must do as a plan (`plan`). Its timers run on `stream_time`, and heed `exposure`. With several
shards it also tells the others (`messages`, `replication`).
"""

from streamclf.join.label_join import LabelJoin, Watermark

__all__ = ["LabelJoin", "Watermark"]
