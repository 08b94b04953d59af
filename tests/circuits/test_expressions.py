import math
import time

import cirq
import pytest
import sympy

from tfqnn.circuits.expressions import MAX_TREE_DEPTH, MAX_TREE_NODES, evaluate, from_tree, symbols_of, to_tree

x, y = sympy.symbols("x y")
UNARY = "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp log Abs sign floor ceiling erf sqrt"
ANGLES = [
    *(getattr(sympy, name)(x) for name in UNARY.split()),
    *(function(x, y) for function in (sympy.atan2, sympy.Mod, sympy.Min, sympy.Max)),
    sympy.acosh(x + 1),
    sympy.Abs(sympy.exp(x)),
    2 * sympy.pi * x * y - y**3 / 7 + sympy.sqrt(2),
    x**y,
    2**x,
]


@pytest.mark.parametrize("angle", ANGLES, ids=str)
def test_a_tree_has_the_value_that_sympy_gives(angle):
    point = {x: 0.3, y: -1.7}
    expected = pytest.approx(float(angle.subs(point)), rel=1e-12)
    tree = to_tree(angle)
    assert evaluate(tree, {"x": 0.3, "y": -1.7}) == expected
    assert float(from_tree(tree).subs(point)) == expected
    assert to_tree(from_tree(tree)) == tree


def test_parts_without_symbols_become_one_float():
    assert to_tree(2 * sympy.pi * x) == ("mul", 2 * math.pi, "x")
    assert to_tree(sympy.gamma(sympy.Rational(1, 3))) == pytest.approx(math.gamma(1 / 3))
    assert from_tree(["add", 1, ["cos", 0]]) == 2.0
    assert type(to_tree(3)) is float


def test_symbols_of_skips_operators_and_repeats():
    assert symbols_of(("add", ("sin", "cos"), 1.0, "a", "cos")) == ("cos", "a")


@pytest.mark.parametrize(
    ("angle", "message"),
    [
        (sympy.gamma(x), "function `gamma`"),
        (sympy.Function("sin")(x), "function `sin`"),
        (sympy.I * x, "finite real number, but got I"),
        (x + sympy.oo, "finite real number, but got oo"),
        (math.nan, "finite real number, but got nan"),
        ("1.5", "finite real number"),
    ],
)
def test_to_tree_names_what_it_refuses(angle, message):
    with pytest.raises(ValueError, match=message):
        to_tree(angle)


def nested(levels, wrap, tree="x"):
    for _ in range(levels):
        tree = wrap(tree)
    return tree


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (["eval", "x"], "unknown operator 'eval'"),
        (["sin", "x", "y"], "`sin` takes 1 operand"),
        (["add"], "one or more"),
        ([], "must be a number, a name or"),
        (True, "must be a number, a name or"),
        (10**400, "finite real"),
        (["pow", 9, ["pow", 9, ["pow", 9, 9]]], "`pow` of"),
        (["log", -1], "`log` of"),
        (nested(MAX_TREE_DEPTH + 1, lambda tree: ["sin", tree]), "levels deep"),
        (["add", *["x"] * MAX_TREE_NODES], "terms"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_from_tree_names_what_it_refuses(tree, message):
    with pytest.raises(ValueError, match=message):
        from_tree(tree)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tree: ["pow", tree, 64],
        lambda tree: ["pow", ["mul", 2, tree], 64],
        lambda tree: ["pow", ["mul", 1e300, tree], 1e300],
        lambda tree: ["pow", ["add", 1, tree], 0.5],
        lambda tree: ["pow", 9, tree],
        lambda tree: ["mod", ["pow", tree, 64], ["add", "x", 1]],
    ],
)
def test_towers_of_powers_are_not_computed(wrap):
    start = time.process_time()
    gate = cirq.rx(from_tree(nested(MAX_TREE_DEPTH // 2 - 1, wrap, ["add", "x", "x"])))
    assert cirq.parameter_names(gate) == {"x"}
    assert time.process_time() - start < 2


def test_text_is_only_ever_a_name():
    assert from_tree("1 + 1") == sympy.Symbol("1 + 1")
