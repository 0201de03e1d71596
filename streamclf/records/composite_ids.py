"""An id that is made of several values is spelled with bars between them, as in `shop7|1042`."""

from collections.abc import Sequence

from streamclf.records.batch import Batch, Cells
from streamclf.records.ids import ids_of


def joined_id(parts: Sequence[str | None]) -> str | None:
    """Give the id, or None if a part is missing. Different parts never give the same id."""
    present = list(filter(None, parts))
    if len(present) < len(parts) or not present:
        return None
    joined = "|".join(present)
    if len(present) == 1 or (joined.count("|") < len(present) and "\\" not in joined):
        return joined
    return "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in present)


def composite_ids(records: Cells, fields: Sequence[str]) -> list[str | None]:
    """Give the id that these fields make in each record."""
    columns = [ids_of(Batch(records), field) for field in fields]
    return columns[0] if len(columns) == 1 else list(map(joined_id, zip(*columns, strict=True)))
