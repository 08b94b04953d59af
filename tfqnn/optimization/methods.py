"""`minimize`, and what each method needs."""

from __future__ import annotations

from typing import Any

import keras
import scipy.optimize

from tfqnn.checks import invalid
from tfqnn.models.weights import alters_gradient
from tfqnn.optimization.objective import Objective
from tfqnn.optimization.rotosolve import rotosolve

_NEED_VALUES = ("nelder-mead", "powell", "cobyla", "cobyqa", "rotosolve")
_NEED_GRADIENTS = ("l-bfgs-b", "bfgs", "cg", "tnc", "slsqp", "trust-constr")
_NEED_HESSIANS = ("newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov")
_METHODS = (*_NEED_VALUES, *_NEED_GRADIENTS, *_NEED_HESSIANS)


def minimize(
    model: keras.layers.Layer, x: Any = None, y: Any = None, method: str = "L-BFGS-B", **arguments: Any
) -> scipy.optimize.OptimizeResult:
    """Trains with one of SciPy's optimizers or with Rotosolve, and leaves the weights that it found in the model.

    Args:
        model: A compiled model, whose loss on all of `x` and `y` is minimized. Or a layer or an uncompiled model with
            one output, such as an energy, which is averaged over the rows of `x` if there are any.
        x: The features. None for a circuit without input symbols.
        y: The targets of a compiled model.
        method: A method of `scipy.optimize.minimize`, or `"rotosolve"`.
        **arguments: SciPy's `tol`, `options`, `callback`, `bounds` and `constraints`. Rotosolve takes `tol`,
            `callback` and `options={"maxiter": sweeps}`.

    Returns:
        SciPy's result. Its `x` holds the model's `trainable_weights`, flattened, and `fun` the loss.

    Example:
        >>> import cirq, sympy, tfqnn
        >>> qubit = cirq.LineQubit(0)
        >>> circuit = cirq.Circuit(cirq.ry(sympy.Symbol("w")).on(qubit))
        >>> energy = tfqnn.layers.CircuitLayer(circuit, [], 3 * cirq.X(qubit) + 4 * cirq.Z(qubit))
        >>> round(minimize(energy, method="rotosolve").fun, 4)
        -5.0
    """
    name = method.lower() if isinstance(method, str) else None
    if name not in _METHODS:
        raise invalid("method", f"one of {', '.join(_METHODS)}", method)
    known = ("tol", "options", "callback", *(() if name == "rotosolve" else ("bounds", "constraints")))
    if unknown := sorted(set(arguments).difference(known)):
        raise TypeError(f"With method={method!r}, `minimize` takes the further arguments {known}. Received: {unknown}")
    objective = Objective(model, x, y)
    if name not in _NEED_VALUES and alters_gradient(model):
        raise ValueError(
            f"method={method!r} needs the loss's own gradient, which a NaturalGradient or SPSA replaces. Minimize "
            'tfqnn.reconfigure(model, gradient="auto"), or use method="COBYLA".'
        )
    with objective.weights.restored() as start:  # an error or Ctrl-C must not leave a trial point in the model
        if name == "rotosolve":
            result = rotosolve(objective, start, **arguments)
        elif name in _NEED_VALUES:
            result = scipy.optimize.minimize(objective.value, start, method=method, **arguments)
        else:
            slopes = {"jac": True, "hess": objective.hessian if name in _NEED_HESSIANS else None}
            result = scipy.optimize.minimize(objective.value_and_gradient, start, method=method, **slopes, **arguments)
    objective.weights.set(result.x)
    return result
