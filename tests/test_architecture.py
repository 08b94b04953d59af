"""Which module may import which. The source is read, never imported."""

import ast

import pytest

from tests.paths import ROOT

FRAMEWORKS = ("tensorflow", "keras")
# Each level may import from itself and those before it, and none of the libraries beside it.
LEVELS = [
    ({"arithmetic", "checks"}, FRAMEWORKS),
    ({"circuits"}, FRAMEWORKS),
    ({"noise"}, FRAMEWORKS),
    ({"compiler"}, FRAMEWORKS),
    ({"planning"}, FRAMEWORKS),
    ({"engines"}, ("keras",)),
    ({"layers", "activations"}, ()),
    ({"models"}, ()),
    ({"datasets", "callbacks", "kernels", "optimization"}, ()),
    ({"analysis"}, ()),
    ({"tuning", "estimators"}, ()),
    ({"__init__"}, ()),
    ({"demo"}, ()),
]


def names_used(path):
    """The dotted names that a file imports anywhere, and those such as `keras.src` that it reaches by attribute."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in ("keras", "tfqnn"):
            yield f"{node.value.id}.{node.attr}"


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {module_name(path): path for path in sorted((ROOT / "tfqnn").rglob("*.py"))}
IMPORTS = {module: set(names_used(path)) for module, path in FILES.items()}


def is_within(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def modules_run_by(name):
    """Importing a name runs each module on its path. The top one is left out: it imports everything."""
    return [module for module in FILES if module != "tfqnn" and is_within(name, module)]


def top_of(name):
    """The package or module under `tfqnn` that a name belongs to."""
    return min(modules_run_by(name), key=len, default="tfqnn.__init__").split(".")[1]


def test_every_package_and_module_has_one_level():
    assert sorted(name for names, _ in LEVELS for name in names) == sorted(set(map(top_of, FILES)))


@pytest.mark.parametrize("level", range(len(LEVELS)), ids=[min(names) for names, _ in LEVELS])
def test_a_level_imports_only_from_those_before_it(level):
    packages, forbidden = LEVELS[level]
    allowed = set().union(*(names for names, _ in LEVELS[: level + 1]))
    for module in (module for module in FILES if top_of(module) in packages):
        for name in IMPORTS[module]:
            assert not is_within(name, *forbidden), f"{module} imports {name}"
            assert not is_within(name, "tfqnn") or top_of(name) in allowed, f"{module} imports {name}"


def test_analysis_reaches_the_engines_only_through_the_probe():
    names = {name for module in FILES if is_within(module, "tfqnn.analysis") for name in IMPORTS[module]}
    inner = {name for name in names if is_within(name, "tfqnn.engines", "tfqnn.compiler", "tfqnn.planning")}
    assert inner
    assert {name for name in inner if not is_within(name, "tfqnn.engines.probe")} == set()


@pytest.mark.parametrize("native", ["tfqnn.engines.native", "tfqnn.engines.propagation"])
def test_only_the_bridge_joins_compiled_loops_to_tensorflow(native):
    trails = [[module] for module in FILES if is_within(module, native) and not module.startswith(f"{native}.bridge")]
    assert trails
    seen = set()
    while trails:
        trail = trails.pop()
        for name in IMPORTS[trail[-1]]:
            assert not is_within(name, *FRAMEWORKS), " imports ".join([*trail, name])
            trails += [[*trail, module] for module in modules_run_by(name) if module not in seen]
            seen.update(modules_run_by(name))


def test_private_modules_of_tensorflow_and_keras_are_used_only_in_files_named_internals():
    users = {
        module for module in FILES for name in IMPORTS[module] if is_within(name, "tensorflow.python", "keras.src")
    }
    assert {module for module in users if not module.endswith("_internals")} == set()


def test_every_package_has_a_docstring():
    packages = [path for path in FILES.values() if path.name == "__init__.py"]
    assert [path for path in packages if not ast.get_docstring(ast.parse(path.read_text(encoding="utf-8")))] == []


def test_experiments_use_the_public_api_only():
    times_the_inside = ROOT / "experiments/benchmarks/loops.py"
    paths = set((ROOT / "experiments").rglob("*.py")) - {times_the_inside}
    names = {name for path in paths for name in names_used(path)}
    ours = {name for name in names if is_within(name, "tfqnn")}
    inner = ("tfqnn.checks", "tfqnn.compiler", "tfqnn.planning", "tfqnn.engines")
    assert ours
    assert {name for name in ours if is_within(name, *inner) or name.count(".") > 2} == set()
