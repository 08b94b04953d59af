"""Runs each page's Python examples, in order and in one namespace, and checks that the reference is whole.

With REDRAW_PICTURES=1, a tutorial's picture is replaced by the one that its code has just drawn.
"""

import ast
import importlib.util
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import tfqnn
from tests.paths import ROOT
from tfqnn.layers.saving.versions import LAYER_FORMAT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in examples(page):
        if "import cirq_google" in example:
            pytest.importorskip("cirq_google")
        if example.startswith("# Run as a script."):
            subprocess.run([sys.executable, "-c", example], check=True, timeout=300)
        else:
            exec(compile(example, page.name, "exec"), namespace)
    pyplot.close("all")
    if page.parent.name == "tutorials":
        picture = page.with_suffix(".png")
        assert (tmp_path / picture.name).exists()
        if os.environ.get("REDRAW_PICTURES") == "1":
            shutil.copy(tmp_path / picture.name, picture)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def public_objects(module=tfqnn):
    for member in (getattr(module, name) for name in module.__all__):
        yield from public_objects(member) if inspect.ismodule(member) else [member]


PUBLIC = {member.__name__: member for member in public_objects()}


def is_ours(cls):
    return cls.__module__.startswith("tfqnn.")


def arguments(function):
    return {name for name in inspect.signature(function).parameters if name not in ("self", "cls")}


def described(member):
    """The entries under Args or Attributes, with those of a class whose arguments it says that it takes."""
    text = inspect.cleandoc(member.__doc__ or "")
    sections = re.findall(r"(?m)^(?:Args|Attributes):\n((?:    .*\n?)+)", text)
    entries = set(re.findall(r"(?m)^    \**(\w+)(?: \(.*?\))?: \S", "".join(sections)))
    return entries.union(*(described(PUBLIC[name]) for name in re.findall(r"takes the arguments of `(\w+)`", text)))


def added_methods(cls):
    """Those that no base class of Keras, Cirq or scikit-learn has, and documents."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        is_foreign = any(hasattr(base, name) for base in cls.__mro__ if not is_ours(base))
        if not name.startswith("_") and not is_foreign:
            yield name, method


def test_every_public_argument_is_documented():
    missing = []
    for name, member in PUBLIC.items():
        assert member.__doc__, name
        missing += [f"{name}({argument})" for argument in arguments(member) - described(member)]
        for method_name, method in added_methods(member) if inspect.isclass(member) else ():
            mentioned = described(method).union(re.findall(r"`(\w+)`", method.__doc__ or ""))
            missing += [f"{name}.{method_name}({argument})" for argument in arguments(method) - mentioned]
    assert sorted(missing) == []


@pytest.mark.parametrize("name", ["CircuitLayer", "PQC", "QENN", "QFEConv2D"])
def test_options_that_a_layer_passes_on_are_documented(name):
    base = tfqnn.layers.QuantumLayer
    options = arguments(base)
    assert {"noise", "weight_groups"} <= options <= described(base)
    # A config has every argument, including those that a layer takes out of **kwargs itself.
    required = {"CircuitLayer": [tfqnn.circuits.random_circuit(1, 1, seed=0)], "QFEConv2D": [1, 2]}.get(name, [])
    saved = PUBLIC[name](*required).get_config().keys() - {"name", "trainable", "dtype", "built", LAYER_FORMAT.field}
    mentioned = described(PUBLIC[name]).union(re.findall(r"`(\w+)`", PUBLIC[name].__doc__))
    assert (saved | options) - mentioned == set()


def test_the_migration_page_has_a_row_for_every_layer_of_tensorflow_quantum():
    if not (package := importlib.util.find_spec("tensorflow_quantum")):
        pytest.skip("needs the tfq extra")
    source = (Path(package.origin).parent / "python/layers/__init__.py").read_text(encoding="utf-8")
    layers = {node.name for node in ast.walk(ast.parse(source)) if isinstance(node, ast.alias)}
    table = (ROOT / "docs/migrating.md").read_text(encoding="utf-8").partition("| `tfq.layers` |")[2].split("\n\n")[0]
    first_column = " ".join(row.split("|")[1] for row in table.splitlines()[1:])
    assert set(re.findall(r"`(\w+)", first_column)) == layers


def test_the_site_and_the_readme_list_every_page():
    pages = {name_of(page) for page in PAGES[1:]}
    modules = [name for name in tfqnn.__all__ if inspect.ismodule(getattr(tfqnn, name))]
    generated = {"index.md", *(f"reference/{name}.md" for name in ["tfqnn", *modules])}
    assert set(re.findall(r"(?m)\S+\.md$", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"))) == pages | generated
    assert set(re.findall(r"\]\(docs/([^)#]+\.md)", PAGES[0].read_text(encoding="utf-8"))) == pages
