"""What the command says. All but its results goes to the standard error."""

import re
import shlex
import sys
from ast import literal_eval

# The library gives its advice in Python's words. These patterns turn it into options.
_ADVICE = {
    r"encoder=\{'(.*?)': '(.*?)'\}": r'--encoder "\1=\2"',
    r"encoder=\{column: encoder\}": "--encoder COLUMN=MODEL",
    r"encoder='(.*?)'": r"--encoder \1",
    r"unlabeled=None": '--unlabeled ""',
    r"unlabeled=(?:'(.*?)'|(-1))": r'--unlabeled "\1\2"',
    r"classes=": "--classes",
    r"use a regressor": "use fill --numbers",
    r"The file has other labels for": "People gave other labels for",
    r"Correct them with label\(\)": "Correct them on the screen, under My answers",
    r"call rename\(.*\)": "merge them on the screen, under Classes",
    r"pass a DataFrame with NaN there": "empty those cells",
    r"Use NaN for a gap": "Empty those cells",
    r"Give the texts and an encoder, or map .*": "Give the names alone.",
    r"Rows are matched by name, and an array's": "Rows are matched",
    r"Pass the data as it was.*": "Restore the file, or start a new job with --campaign NEW.db.",
    r"X lacks (.*), of the feature names that the fit used": r"The new file lacks the columns \1",
    r"\bX (?=has|holds|is|lacks)": "the file ",
    r"(columns? of|nothing in) X": r"\1 the file",
    r"give X as texts with an encoder, or map .*": "or give a column of texts and an --encoder.",
    r" Go on with ask\(\)\.| Take the labels from result\(\)\.": "",
    # The command has no way to do these.
    r", or use rank to find the rows that are most like these": "",
    r", and are flagged in reached_| They are flagged in reached_\.": "",
    r" (For tags, give y|neighbors='exact').*": "",
}
_FIND = re.compile(
    r"""(?:find=|the option find set to )('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|-?\d+|True|False)"""
)


def say(text: str) -> None:
    """Print one line, with any advice in the command's words."""
    print(in_own_words(text), file=sys.stderr, flush=True)


def in_own_words(text: str) -> str:
    """One line, with options in place of Python."""
    for pattern, option in _ADVICE.items():
        text = re.sub(pattern, option, text)
    text = _FIND.sub(lambda match: f"--find {quoted(literal_eval(match[1]))}", text)
    return text.replace("\n", " ")


def quoted(argument: object) -> str:
    """An argument as it must be typed. Every shell takes double quotes, so those are preferred."""
    text = str(argument)
    if set(text) & set('"$`!'):
        return shlex.quote(text)
    return f'"{text}"'
