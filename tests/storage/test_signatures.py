"""Released calls keep working."""

import inspect
import json
from pathlib import Path

import pytest

import manifoldgraphs as mg

HERE = Path(__file__).parent
SIGNATURES = {
    (path.stem, name): arguments
    for path in sorted(HERE.glob("signatures-*.json"))
    for name, arguments in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("name", SIGNATURES, ids="-".join)
def test_released_arguments_keep_their_names_and_places(name):
    target = mg
    for part in name[1].split("."):
        target = getattr(target, part)
    signature, (by_position, by_keyword, needed) = inspect.signature(target), SIGNATURES[name]
    bound = signature.bind(*by_position.split(), **{key: key for key in by_keyword.split()})
    assert all(key == value for key, value in bound.arguments.items())
    signature.bind(**dict.fromkeys(needed.split()))


@pytest.mark.parametrize("name", [name for name in mg.__all__ if name.endswith("Affinity")])
def test_a_builder_shows_every_option_of_its_affinity(name):
    affinity = getattr(mg, name)
    builders = {key.replace("_", ""): key for key in mg.__all__}
    builder = getattr(mg, builders[name.lower().replace("affinity", "graph")])
    own = {key: (p.kind, p.default) for key, p in inspect.signature(builder).parameters.items()}
    del own["X"], own["annotate"]
    assert own == {
        k: (p.kind, p.default) for k, p in inspect.signature(affinity).parameters.items()
    }
