"""A classifier service that learns as events arrive."""
