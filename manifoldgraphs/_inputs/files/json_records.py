"""JSON files: a list of records, or one record on each line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .sheet import Edits, ReadOptions, Sheet, as_json, check_distinct, check_size

Record = dict[str, Any]

_BEFORE_RECORD = re.compile(r"[\s\ufeff\[,]*")
_BEFORE_FIELD = re.compile(r"\s*[{:,]?\s*")  # All that stands before a key or a value.
_DECODER = json.JSONDecoder()


class JsonFile(Sheet):
    """Records, whose fields are the columns."""

    advice_on_names = "The file must hold an object for each row, in a list or one on each line."

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._encoding = options.encoding
        self._text = path.read_bytes().decode(options.encoding)
        self.records = _read_records(self._text.removeprefix("\ufeff"))
        names = list(dict.fromkeys(name for record in self.records for name in record))
        check_size(len(self.records), len(names))
        columns = [[record.get(name) for record in self.records] for name in names]
        super().__init__(path, names, columns)

    def edited_file(self, edits: Edits) -> bytes:
        names = [*self.names, *edits.new_names]
        pieces = []
        end = 0
        for row, span in enumerate(self._spans()):
            record = self._text[span]
            for position, value in edits.cells.get(row, {}).items():
                record = self._with_field(record, names[position], value)
            pieces += [self._text[end : span.start], record]
            end = span.stop
        return ("".join(pieces) + self._text[end:]).encode(self._encoding)

    def _spans(self) -> Iterator[slice]:
        """Where each record stands in the text."""
        end = 0
        for _ in self.records:
            start = _skip(_BEFORE_RECORD, self._text, end)
            _, end = _DECODER.raw_decode(self._text, start)
            yield slice(start, end)

    def _with_field(self, record: str, name: str, value: object) -> str:
        """A record with one field set. Parsing and dumping it would respell the other fields."""
        text = as_json(value)
        if text.encode(self._encoding, "replace").decode(self._encoding) != text:
            text = json.dumps(json.loads(text))  # JSON's escapes fit any encoding.

        spans = {}
        end = 0
        while record[_skip(_BEFORE_FIELD, record, end)] != "}":
            key, end = _DECODER.raw_decode(record, _skip(_BEFORE_FIELD, record, end))
            start = _skip(_BEFORE_FIELD, record, end)
            _, end = _DECODER.raw_decode(record, start)
            spans[key] = slice(start, end)
        if name in spans:
            return record[: spans[name].start] + text + record[spans[name].stop :]
        return f"{record[:end]}, {json.dumps(name)}: {text}{record[end:]}"


def _read_records(text: str) -> list[Record]:
    """Programs give both forms the ending .json, and the first character tells them apart."""
    if text.lstrip().startswith("["):
        records = json.loads(text)
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise ValueError(f"item {number} of its list is not a JSON object.")
        return records

    records = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            records.append({**json.loads(line.removeprefix("\ufeff"))})
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"line {number} is not one JSON object. The file must hold a list of objects, or "
                "one on each line."
            ) from error
    return records


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    skipped = pattern.match(text, start)
    return skipped.end() if skipped else start


def new_json_file(names: list[str], columns: list[list[object]], is_list: bool) -> bytes:
    """A table as a list of records, or as JSON Lines."""
    check_distinct(names)
    lines = [as_json(dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]
    text = "[\n" + ",\n".join(lines) + "\n]" if is_list else "\n".join(lines)
    # Half of a surrogate pair becomes \ud83d, which is JSON's own escape for it.
    return f"{text}\n".encode(errors="backslashreplace")
