"""The command's entry point."""

import warnings
from collections.abc import Sequence
from importlib import import_module

from .job import read_classes, read_encoder
from .messages import say
from .options import make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A fault is told in one line."""
    options = make_parser().parse_args(arguments)
    warned = set()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in warned:
            warned.add(str(message))
            say(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show_once
        try:
            if options.classes:
                options.classes = read_classes(options.classes)
            if options.encoder:
                options.encoder = read_encoder(options.encoder)
            # Each verb has a module of its name, so that it waits only for the imports it needs.
            module = import_module(f".{options.verb}", __package__)
            getattr(module, options.verb)(options)
        except KeyboardInterrupt:
            return 130
        except (OSError, ValueError, TypeError, LookupError, ImportError, MemoryError) as error:
            say(f"manifoldgraphs: {error}")
            return 1
    return 0
