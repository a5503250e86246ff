"""A column of records, read as a column for each of its fields."""

from collections.abc import Container, Hashable, Mapping

from .._utils.options import warn
from .columns import Column

_MOST_FIELDS = 1000  # With more, the keys are data, such as words or names, and not fields.


def find_fields(columns: list[Column], kept_whole: Container[Hashable]) -> list[tuple[int, object]]:
    """Append a column for each field, at any depth. Give each one's record's position and key."""
    fields: list[tuple[int, object]] = []
    for position, column in enumerate(columns):  # This also reaches those that it appends.
        if column.name in kept_whole or not column.holds_records:
            continue
        records = (cell for cell in column.cells if isinstance(cell, Mapping))
        keys = {key for record in records for key in record}
        if len(fields) + len(keys) > _MOST_FIELDS:
            continue
        warn_of_strays(column)
        for key in sorted(keys, key=str):
            fields.append((position, key))
            columns.append(field_of(column, key))
    return fields


def field_of(column: Column, key: object) -> Column:
    """One field of a column's records, with a gap where a record lacks it."""
    cells = [cell.get(key) if isinstance(cell, Mapping) else None for cell in column.cells]
    return Column(f"{column.name}.{key}", given=cells)


def warn_of_strays(column: Column) -> None:
    """Name the cells that are no records."""
    others = (cell for cell in column.cells if not isinstance(cell, Mapping | None))
    strays = [cell for cell in others if str(cell).strip()]
    if strays:
        warn(
            f"Column {column.name!r} is read as records, so {len(strays):,} other cells, such as "
            f"{str(strays[0])[:80]!r}, count as gaps."
        )
