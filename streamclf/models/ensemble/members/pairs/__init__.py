"""Category pairs: class counts for each category and each two together, with learned weights."""
