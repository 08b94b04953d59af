import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each level may import from itself and those before it, and none of the libraries beside it.
LEVELS = [
    ({"checks", "circuits"}, {"tensorflow", "keras"}),
    ({"noise"}, {"tensorflow", "keras"}),
    ({"compiler"}, {"tensorflow", "keras"}),
    ({"planning"}, {"tensorflow", "keras"}),
    ({"engines"}, {"keras"}),
    ({"layers", "activations"}, set()),
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("level", range(len(LEVELS)))
def test_a_level_imports_only_from_those_before_it(level):
    packages, forbidden = LEVELS[level]
    allowed = set().union(*(names for names, _ in LEVELS[: level + 1]))
    paths = [path for package in packages for path in (ROOT / "tfqnn" / package).rglob("*.py")]
    assert paths
    for path in paths:
        for name in imports(path):
            assert name[0] not in forbidden, f"{path.name} imports {name}"
            assert name[0] != "tfqnn" or name[1] in allowed, f"{path.name} imports {name}"


def test_experiments_use_the_public_api_only():
    names = [name for path in (ROOT / "experiments").rglob("*.py") for name in imports(path) if name[0] == "tfqnn"]
    assert names
    assert not [name for name in names if name[1:2] in (["compiler"], ["engines"]) or len(name) > 3]
