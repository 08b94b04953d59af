"""Puts an encoding and an ansatz together into the whole circuit of a layer."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cirq
import sympy

from tfqnn.arithmetic import bits_for, divided_up
from tfqnn.checks import check_count, shortened
from tfqnn.circuits.library.amplitudes import MAX_AMPLITUDE_QUBITS, state_preparation
from tfqnn.circuits.library.ansatzes import ANSATZES
from tfqnn.circuits.library.encodings import AMPLITUDE, ENCODINGS, STATE
from tfqnn.circuits.library.registry import ANSATZ_REGISTRY, ENCODING_REGISTRY, Builder
from tfqnn.circuits.limits import check_size
from tfqnn.circuits.measurements import split_terminal
from tfqnn.circuits.pieces import Piece, build_piece, choose_qubits
from tfqnn.circuits.symbols import natural_key, substitute, symbol_names


@dataclass(frozen=True)
class Template:
    """A layer's circuit and the roles of its symbols.

    Attributes:
        circuit: The whole circuit.
        qubits: Sorted, including those that no gate touches.
        input_symbols: One per feature or, with amplitude encoding, the angles of the state preparation.
        weight_symbols: The weights, in the order of the layer's kernel.
        scale_symbols: The last of `weight_symbols`: the factors of input scaling, which should start at 1.
        preparation_moments: With amplitude encoding, how many of the first moments prepare the state.
    """

    circuit: cirq.Circuit
    qubits: tuple[cirq.Qid, ...]
    input_symbols: tuple[str, ...]
    weight_symbols: tuple[str, ...]
    scale_symbols: tuple[str, ...] = ()
    preparation_moments: int = 0


def check_choices(encoding: object, ansatz: object) -> None:
    """Raises a `ValueError` for an unknown name, a wrong type, or an encoding circuit without symbols."""
    source = ENCODING_REGISTRY.resolve(encoding)
    ANSATZ_REGISTRY.resolve(ansatz)
    if isinstance(source, cirq.AbstractCircuit):
        _check_takes_features(symbol_names(source))


def assemble(
    features: int,
    *,
    encoding: str | cirq.AbstractCircuit,
    ansatz: str | cirq.AbstractCircuit,
    depth: int,
    qubits: int | Sequence[cirq.Qid] | None = None,
    reupload: bool = False,
    input_scaling: bool = False,
    weight_symbols: Sequence[str | sympy.Symbol] | None = None,
) -> Template:
    """Builds a layer's circuit, with features named x0, x1, ..., weights w0, w1, ... and scales s0, s1, ....

    Features that do not fit into one upload go in groups, the last padded with zeros. A repeat of the ansatz
    follows every group, because two rotations in a row about one axis would only add their features together.

    Args:
        features: The number of features, or of amplitudes with the encoding `"state"`. With 0, nothing is encoded.
        encoding: A name, or a circuit whose symbols bind the features in natural name order.
        ansatz: A name, or a circuit whose symbols are the weights. Each repeat gets fresh weights.
        depth: The number of repeats after the last group or, with `reupload`, of passes over all groups.
        qubits: A count or the qubits. By default those of the given circuits, else one per feature
            (with amplitude encoding, as few as hold the features).
        reupload: Whether to upload the features `depth` times.
        input_scaling: Whether each upload of each feature is multiplied by a weight of its own.
        weight_symbols: The order of an ansatz circuit's symbols within each repeat.

    Raises:
        ValueError: If an argument is invalid, or does not fit the others.

    Example:
        >>> print(assemble(1, encoding="ry", ansatz="qaoa", depth=2, reupload=True).circuit)
        0: ───Ry(x0)───Rx(w0)───Ry(x0)───Rx(w1)───
    """
    check_count("features", features, minimum=0)
    check_count("depth", depth)
    if weight_symbols is not None and isinstance(ansatz, str):
        raise ValueError(f"`weight_symbols` orders the symbols of an ansatz circuit, but ansatz={ansatz!r} is a name.")
    encoder, trainer = ENCODING_REGISTRY.resolve(encoding), ANSATZ_REGISTRY.resolve(ansatz)
    is_amplitude = isinstance(encoder, str) and encoder == AMPLITUDE
    is_state = isinstance(encoder, str) and encoder == STATE
    width = max(1, bits_for(features)) if is_amplitude or is_state else features
    register = choose_qubits(qubits, encoder, trainer, width)
    if not features and (not register or not isinstance(encoder, str) or is_amplitude or input_scaling):
        raise ValueError(
            "A circuit without features needs its `qubits`, and takes neither an `encoding` circuit, amplitudes nor "
            "`input_scaling`. Received: features=0"
        )
    check_size(max(features, depth))

    weights, scales = _Fresh("w"), _Fresh("s")
    repeats = _ansatz_repeats(trainer, register, weights, weight_symbols)
    if is_amplitude:
        _check_amplitude(features, len(register), reupload or input_scaling)
        inputs = [f"a{index}" for index in range(2 ** len(register) - 1)]
        turns, uploads = 1, iter([state_preparation(register, inputs)])
    elif is_state or not features:
        if is_state:
            _check_state(features, len(register), reupload or input_scaling)
        inputs, turns, uploads, reupload = [], 1, iter([cirq.Circuit()]), False
    else:
        inputs = [f"x{index}" for index in range(features)]
        upload = build_piece("encoding", ENCODINGS[encoder] if isinstance(encoder, str) else encoder, register)
        _check_takes_features(upload.symbols)
        passes = depth if reupload else 1
        turns = passes * divided_up(features, len(upload.symbols))
        uploads = (turn for _ in range(passes) for turn in _turns(upload, inputs, scales if input_scaling else None))

    first_upload, first_repeat = next(uploads), next(repeats)
    further_repeats = 0 if reupload else depth - 1
    check_size(turns * _size(first_upload) + (turns + further_repeats) * _size(first_repeat))
    parts = [first_upload, first_repeat, *(part for turn in uploads for part in (turn, next(repeats)))]
    parts += itertools.islice(repeats, further_repeats)
    # An ansatz's terminal measurements say which qubits to read, which happens once.
    parts[:-1] = [split_terminal(part)[0] for part in parts[:-1]]
    return Template(
        circuit=cirq.Circuit.from_moments(*itertools.chain.from_iterable(parts)),
        qubits=register,
        input_symbols=tuple(inputs),
        weight_symbols=(*weights.names, *scales.names),
        scale_symbols=tuple(scales.names),
        preparation_moments=len(first_upload) if is_amplitude else 0,
    )


def _size(circuit: cirq.Circuit) -> int:
    return sum(map(len, circuit))


class _Fresh(Iterator[sympy.Symbol]):
    """An endless supply of numbered symbols that remembers those it gave out."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.names: list[str] = []

    def __next__(self) -> sympy.Symbol:
        self.names.append(f"{self._prefix}{len(self.names)}")
        return sympy.Symbol(self.names[-1])


def _ansatz_repeats(
    ansatz: Builder | str, qubits: tuple[cirq.Qid, ...], weights: _Fresh, order: Sequence[str | sympy.Symbol] | None
) -> Iterator[cirq.Circuit]:
    if isinstance(ansatz, str):
        return (cirq.Circuit(ANSATZES[ansatz](qubits, layer, weights)) for layer in itertools.count())
    piece = build_piece("ansatz", ansatz, qubits)
    names = piece.symbols if order is None else _checked_order(order, piece.symbols)
    return (substitute(piece.circuit, {name: next(weights) for name in names}) for _ in itertools.count())


def _turns(upload: Piece, inputs: Sequence[str], scales: _Fresh | None) -> Iterator[cirq.Circuit]:
    slots = sorted(upload.symbols, key=natural_key)
    for start in range(0, len(inputs), len(slots)):
        values = [sympy.Symbol(name) for name in inputs[start : start + len(slots)]]
        if scales is not None:
            values = [next(scales) * value for value in values]
        yield substitute(upload.circuit, dict(itertools.zip_longest(slots, values, fillvalue=0.0)))  # type: ignore[arg-type]


def _checked_order(order: Sequence[str | sympy.Symbol], present: Sequence[str]) -> list[str]:
    if isinstance(order, str) or not all(isinstance(symbol, str | sympy.Symbol) for symbol in order):
        raise ValueError(f"`weight_symbols` must be a sequence of names or symbols. Received: {shortened(order)}")
    names = [symbol if isinstance(symbol, str) else symbol.name for symbol in order]
    faults = {
        "Not in the ansatz": set(names) - set(present),
        "Missing": set(present) - set(names),
        "Repeated": {first for first, second in itertools.pairwise(sorted(names)) if first == second},
    }
    found = [f"{fault}: {shortened(sorted(which, key=natural_key))}." for fault, which in faults.items() if which]
    if found:
        raise ValueError(f"`weight_symbols` must list each symbol of the ansatz once. {' '.join(found)}")
    return names


def _check_takes_features(symbols: Sequence[str]) -> None:
    if not symbols:
        raise ValueError(
            "The `encoding` circuit has no symbols, so no feature can enter it. "
            "Use a symbol for each feature, as in cirq.ry(sympy.Symbol('x0'))."
        )


def _check_state(amplitudes: int, width: int, repeats_or_scales: bool) -> None:
    if repeats_or_scales:
        raise ValueError("encoding='state' starts from the input, so it cannot be uploaded again or scaled. Use PQC.")
    if amplitudes != 2**width:
        raise ValueError(
            f"encoding='state' takes 2**n amplitudes for n qubits, which is {2**width:,} for the layer's {width}. "
            f"Received a state of length {amplitudes:,}."
        )


def _check_amplitude(features: int, width: int, repeats_or_scales: bool) -> None:
    if repeats_or_scales:
        raise ValueError(
            "encoding='amplitude' prepares a state once from |0...0>, so it cannot be used with `reupload` or "
            "`input_scaling`. Choose an angle encoding such as 'ry'."
        )
    if width > MAX_AMPLITUDE_QUBITS:
        raise ValueError(
            f"encoding='amplitude' takes at most {MAX_AMPLITUDE_QUBITS} qubits, since its gates double with each one, "
            f"but the layer has {width}. Use fewer `qubits` or features."
        )
    if features > 2**width:
        raise ValueError(
            f"encoding='amplitude' fits {2**width} features on {width} qubit(s), but got {features}. "
            f"Use at least qubits={bits_for(features)}."
        )
