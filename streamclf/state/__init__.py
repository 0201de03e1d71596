"""What outlives a batch: remembered events, snapshots and the journal."""
