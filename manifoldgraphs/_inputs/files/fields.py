"""A file's table with a column for each nested field, such as ``meta.topic``."""

from typing import NamedTuple

from ..pictures import is_picture_record
from .sheet import Edits, Sheet, is_blank


class Place(NamedTuple):
    """A column of the file, and the keys that lead from its cells to a field."""

    position: int
    keys: tuple[str, ...]


class Fields(Sheet):
    """The columns of a `file`, where one of records is split up. Unused ones are dropped."""

    def __init__(self, file: Sheet) -> None:
        super().__init__(file.path, [], [])
        self._file = file
        self.advice_on_names = file.advice_on_names
        self._places: list[Place] = []
        for position, (name, column) in enumerate(zip(file.names, file.columns, strict=True)):
            if name or column.count(None) < len(column):
                self._add(name, column, Place(position, ()))

    def _add(self, name: str, column: list[object], place: Place) -> None:
        keys = dict.fromkeys(key for cell in column if isinstance(cell, dict) for key in cell)
        are_records = all(isinstance(cell, dict) or is_blank(cell) for cell in column)
        if keys and are_records and not any(map(is_picture_record, column)):
            for key in keys:
                cells = [cell.get(key) if isinstance(cell, dict) else None for cell in column]
                self._add(f"{name}.{key}", cells, Place(place.position, (*place.keys, key)))
        else:
            self.names.append(name)
            self.columns.append(column)
            self._places.append(place)

    def find(self, name: str) -> int | None:
        """A field's position. The file's format may know a column by another name."""
        position = self._file.find(name)
        if position is not None and Place(position, ()) in self._places:
            return self._places.index(Place(position, ()))
        return super().find(name)

    def positions(self, name: str) -> list[int]:
        """The position of a field, or those of all the fields of a record."""
        parts = [at for at, own in enumerate(self.names) if own.startswith(f"{name}.")]
        if parts and self.find(name) is None:
            return parts
        return [self.position(name)]

    def file_edits(self, edits: Edits) -> Edits:
        """Edits of these fields, as edits of the file's own columns."""
        n_columns = len(self._file.names)
        added = [Place(n_columns + number, ()) for number in range(len(edits.new_names))]
        places = [*self._places, *added]
        cells: dict[int, dict[int, object]] = {}
        for row, changes in edits.cells.items():
            cells[row] = {}
            for field, value in changes.items():
                position, keys = places[field]
                if keys:
                    record = cells[row].get(position, self._file.columns[position][row])
                    value = _with_field(record, keys, value)
                cells[row][position] = value
        return Edits(edits.new_names, cells)


def _with_field(record: object, keys: tuple[str, ...], value: object) -> object:
    """A copy of a record, or a new one in place of a gap, with one field set."""
    if not keys:
        return value
    fields = record if isinstance(record, dict) else {}
    return fields | {keys[0]: _with_field(fields.get(keys[0]), keys[1:], value)}
