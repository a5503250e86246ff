import io
import random
import re
from pathlib import Path

import pytest

import manifoldgraphs as mg

SEEDS = sorted(Path(__file__).parent.rglob("*.graphml"))
TOKEN = re.compile(r"[\w.:-]+|.", re.DOTALL)
ODD = ["", "-1", "1e999", "0x1p99999", "NaN", "null", "[]", "{}", "9" * 30, "\0", "&#10;", "mg:key"]


def mutate(text, words, rng):
    """The text with one word replaced, or one line moved, repeated or left out."""
    if rng.random() < 0.3:
        lines = text.splitlines(keepends=True)
        line = rng.choice(lines) if rng.random() < 0.5 else lines.pop(rng.randrange(len(lines)))
        lines.insert(rng.randrange(len(lines)), rng.choice([line, ""]))
        return "".join(lines)
    # Mostly inside values, so that the XML stays well-formed and the rest of the reader is reached.
    span = rng.choice(list(re.finditer(r'(?<==")[^"]*|(?<=>)[^<\n]+|<graph\w*', text)))
    tokens = TOKEN.findall(span[0]) or [""]
    tokens[rng.randrange(len(tokens))] = rng.choice(rng.choice([ODD, words]))
    return text[: span.start()] + "".join(tokens) + text[span.end() :]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Reading")
@pytest.mark.parametrize("seed", SEEDS, ids=lambda path: path.stem)
def test_a_mutated_file_gives_a_graph_that_can_be_written_or_a_value_error(seed, n_files=400):
    rng, n_read = random.Random(0), 0
    words = sorted({word for path in SEEDS for word in TOKEN.findall(path.read_text("utf-8"))})
    original = seed.read_text("utf-8")
    for _ in range(n_files):
        text = original
        for _ in range(rng.randint(1, 3)):
            text = mutate(text, words, rng)
        try:
            G = mg.read_graphml(io.BytesIO(text.encode()))
        except ValueError:
            continue
        n_read += 1
        mg.write_graphml(G, stream := io.BytesIO())
        again = mg.read_graphml(io.BytesIO(stream.getvalue()))
        assert (type(again), len(again), again.size()) == (type(G), len(G), G.size())
    assert 0.1 < n_read / n_files < 0.9
