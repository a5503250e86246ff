"""Read a file in the format that its ending names, and write it again with some cells changed."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..pictures import damage_of, has_picture_ending
from .delimited import DelimitedFile, new_delimited_file
from .json_records import JsonFile, new_json_file
from .label_studio import LabelStudioTasks, bookkeeping_in, holds_tasks
from .parquet import ParquetFile, new_parquet_file
from .sheet import Edits, ReadOptions, Sheet, check_bytes, check_lengths, is_blank
from .workbook import Workbook, new_workbook

FORMATS: dict[str, Callable[[Path, ReadOptions], Sheet]] = {
    ".csv": DelimitedFile,
    ".tsv": DelimitedFile,
    ".txt": DelimitedFile,
    ".xlsx": Workbook,
    ".parquet": ParquetFile,
    ".json": JsonFile,
    ".jsonl": JsonFile,
    ".ndjson": JsonFile,
}


class PictureFolder(Sheet):
    """A folder's pictures, as a table of `file` and `folder`. Hidden files are no data."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        files = (file.relative_to(path) for file in path.rglob("*") if not _is_listed(file))
        shown = (file for file in files if not any(part.startswith(".") for part in file.parts))
        names = sorted(file.as_posix() for file in shown)
        faults = {name: _fault_of(path / name) for name in names}
        left_out = {name: fault for name, fault in faults.items() if fault}
        pictures = [name for name in names if name not in left_out]
        folders = [name.rpartition("/")[0] for name in pictures]
        super().__init__(path, ["file", "folder"], [list(pictures), list(folders)], [], left_out)


def _is_listed(entry: Path) -> bool:
    """Whether this is a folder that `rglob` enters. It passes over the others in silence."""
    return os.path.isdir(entry) and not entry.is_symlink() and os.access(entry, os.R_OK | os.X_OK)


def _fault_of(file: Path) -> str | None:
    """Why a file cannot be a row, or None."""
    if not os.access(file, os.R_OK):
        return "a broken link, or not yours to read"
    if not file.is_file():
        return "no ordinary file, such as a link to a folder"
    if has_picture_ending(file.name):
        return damage_of(file)
    return f"{file.suffix or 'a file without an ending'} is not read as a picture"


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
        check_bytes(path.stat().st_size)
        sheet = read(path, options)
        if isinstance(sheet, JsonFile) and holds_tasks(sheet):
            sheet = LabelStudioTasks(sheet)
        check_lengths(sheet)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding} text. Save it as UTF-8, or give its --encoding, "
            "such as cp1252 or utf-16."
        ) from error
    except Exception as error:  # Each library has errors of its own.
        raise ValueError(f"Cannot read {path}: {error}") from error
    if all(is_blank(cell) for column in sheet.columns for cell in column):
        reasons = "".join(f" {name}: {why}." for name, why in list(sheet.left_out.items())[:3])
        raise ValueError(
            f"{path} has no {'pictures' if path.is_dir() else 'rows of data'}.{reasons}"
        )
    sheet.bookkeeping += bookkeeping_in(sheet.names)
    return sheet


def edited_content(sheet: Sheet, edits: Edits, path: Path) -> bytes:
    """The edited sheet in the format of `path`. Under the same ending, all else stays as it was."""
    if path.suffix.lower() == sheet.path.suffix.lower() and not isinstance(sheet, PictureFolder):
        return sheet.edited_file(edits)

    names = [*sheet.names, *edits.new_names]
    columns = sheet.edited_columns(edits)
    target = format_of(path)
    if target is Workbook:
        return new_workbook(names, columns)
    if target is ParquetFile:
        return new_parquet_file(names, columns)
    if target is JsonFile:
        return new_json_file(names, columns, is_list=path.suffix.lower() == ".json")
    verbatim = sheet.own_cells if isinstance(sheet, DelimitedFile) else set()
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    return new_delimited_file(names, columns, separator, verbatim)


def mode_like(source: Path) -> int:
    """The permissions of a new file that tells of this one's rows: no more people may read it."""
    return 0o600 | (source.stat().st_mode & 0o066)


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
