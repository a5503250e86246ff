"""Read a file in the format that its ending names, and write it again with some cells changed."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..pictures import has_picture_ending
from .delimited import DelimitedFile, new_delimited_file
from .records import JsonLines, ParquetFile, new_json_lines, new_parquet_file
from .sheet import Edits, ReadOptions, Sheet, is_blank
from .workbook import Workbook, new_workbook

FORMATS: dict[str, Callable[[Path, ReadOptions], Sheet]] = {
    ".csv": DelimitedFile,
    ".tsv": DelimitedFile,
    ".txt": DelimitedFile,
    ".xlsx": Workbook,
    ".parquet": ParquetFile,
    ".jsonl": JsonLines,
    ".ndjson": JsonLines,
}


class PictureFolder(Sheet):
    """A folder's pictures, as a table of `file` and `folder`. Hidden files are no data."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        files = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        shown = (file for file in files if not any(part.startswith(".") for part in file.parts))
        names = sorted(file.as_posix() for file in shown)
        pictures = [name for name in names if has_picture_ending(name)]
        others = [name for name in names if not has_picture_ending(name)]
        folders = [name.rpartition("/")[0] for name in pictures]
        super().__init__(path, ["file", "folder"], [list(pictures), list(folders)], left_out=others)


def format_of(path: Path) -> Callable[[Path, ReadOptions], Sheet]:
    """The class that reads a file, by its ending."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path} must end in one of {', '.join(FORMATS)}. Save it as one of them.")
    return FORMATS[path.suffix.lower()]


def read_sheet(path: Path, options: ReadOptions) -> Sheet:
    """Read a table, or list a folder's pictures."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    read = PictureFolder if path.is_dir() else format_of(path)
    try:
        sheet = read(path, options)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding} text. Save it as UTF-8, or give its --encoding, "
            "such as cp1252 or utf-16."
        ) from error
    except Exception as error:  # Each library has errors of its own.
        raise ValueError(f"Cannot read {path}: {error}") from error
    if all(is_blank(cell) for column in sheet.columns for cell in column):
        raise ValueError(f"{path} has no {'pictures' if path.is_dir() else 'rows of data'}.")
    return sheet


def write_sheet(sheet: Sheet, edits: Edits, path: Path) -> None:
    """Write the edited sheet. Under the same ending, all else in the file stays as it was."""
    if path.suffix.lower() == sheet.path.suffix.lower() and not isinstance(sheet, PictureFolder):
        content = sheet.edited_file(edits)
    else:
        content = _converted(sheet, edits, path)
    # A new file shows the same rows as the input, so no more people may read it.
    replace_file(path, content, mode=0o600 | (sheet.path.stat().st_mode & 0o066))


def _converted(sheet: Sheet, edits: Edits, path: Path) -> bytes:
    names = [*sheet.names, *edits.new_names]
    columns = sheet.edited_columns(edits)
    target = format_of(path)
    if target is Workbook:
        return new_workbook(names, columns)
    if target is ParquetFile:
        return new_parquet_file(names, columns)
    if target is JsonLines:
        return new_json_lines(names, columns)
    verbatim = sheet.own_cells if isinstance(sheet, DelimitedFile) else set()
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    return new_delimited_file(names, columns, separator, verbatim)


def replace_file(path: Path, content: bytes, mode: int) -> None:
    """Write a file whole or not at all.

    One that exists keeps its permissions and its owner. A new one gets `mode`, less the umask.
    """
    path = path.resolve()  # A link must keep pointing at the file.
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch(mode)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            old = path.stat()
            # Windows has no chown, and elsewhere only root may give a file away.
            with suppress(AttributeError, PermissionError):
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
            shutil.copymode(path, draft)
        os.replace(draft, path)
