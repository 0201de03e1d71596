"""Taking back what was learned: undoing labels, and erasing events.

A request (`requests`) first edits the example log and whatever else holds its subject (`undo`,
`erasure`), which is quick. The model is then learned again from a checkpoint, on another thread
(`relearning`), and adopted. `coordinator` keeps those steps in order, on one shard or on several.
"""
