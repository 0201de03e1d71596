"""Grid search over the settings of a `Tunable` model, on a sample of labelled events."""
