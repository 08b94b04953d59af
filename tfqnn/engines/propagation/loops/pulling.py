"""Pulls a sum of Pauli strings back through blocks."""

from __future__ import annotations

import numpy as np

from tfqnn.engines.native.loops.compiling import Entry, compiled, divided_up, inlined
from tfqnn.engines.propagation.loops.dropping import drop_lowest, level_of, release
from tfqnn.engines.propagation.loops.tables import FREE, LEAVING, WORK_PER_CALL, Arithmetic, Heirs, Rules, Strings
from tfqnn.engines.propagation.route import Steps
from tfqnn.engines.propagation.transfers import ONE

PLACES_PER_WORD = 32
# The first branch of all leads from the identity to itself, as one of every block does.
_UNCHANGED = 0


@compiled
def _read_locals(block: np.record, steps: Steps, strings: Strings, progress: np.record) -> int:
    """Notes each string's Paulis on the block's qubits, and counts the branches that they take."""
    paulis, found, end = strings.paulis, strings.locals, progress.end
    found[:end] = 0
    for position in range(block.width):
        qubit = block.qubits[position]
        if strings.places[qubit] < 0:
            strings.places[qubit] = progress.places
            if progress.places % PLACES_PER_WORD == 0:
                paulis[progress.places // PLACES_PER_WORD, :end] = 0
            progress.places += 1
        word, shift = paulis[strings.places[qubit] // PLACES_PER_WORD], 2 * (strings.places[qubit] % PLACES_PER_WORD)
        for slot in range(end):
            found[slot] = 4 * found[slot] + ((word[slot] >> shift) & 3)
    links = 0
    for slot in range(end):
        if found[slot] and strings.levels[slot] != FREE:
            links += steps.bounds[block.rows + found[slot] + 1] - steps.bounds[block.rows + found[slot]]
    return links


@inlined
def _find(heirs: Heirs, key: int, mask: int) -> int:
    """The position in the table that holds the heir of this key, or else the empty one that would."""
    position = int(np.int64(key)) & mask
    while heirs.table[position] >= 0 and heirs.facts[heirs.table[position]].key != key:
        position = (position + 1) & mask
    return position


@inlined
def _link(strings: Strings, slot: int, gains: np.ndarray, branch: int, heirs: Heirs, heir: int, number: int) -> None:
    link = heirs.links[number]
    link.source, link.branch, link.heir = slot, branch, heir
    for column in range(gains.shape[1]):
        heirs.amounts[heir, column] += gains[branch, column] * strings.amounts[slot, column]


@inlined
def _retire(strings: Strings, slot: int) -> None:
    strings.census[strings.levels[slot]] -= 1
    strings.levels[slot] = LEAVING


@compiled
def _branch_out(
    block: np.record, steps: Steps, gains: np.ndarray, strings: Strings, heirs: Heirs, mask: int, max_weight: int
) -> tuple[int, int, int, int]:
    """Makes the heirs of the strings on the block's qubits. Counts heirs, links, strings that leave, and heavy ones."""
    count = links = leaving = too_heavy = 0
    for slot in range(len(strings.levels)):
        local, source = strings.locals[slot], strings.facts[slot]
        if not local or strings.levels[slot] == FREE:
            continue
        _retire(strings, slot)
        leaving += 1
        for number in range(steps.bounds[block.rows + local], steps.bounds[block.rows + local + 1]):
            branch = steps.branches[number]
            if source.weight + branch.weight > max_weight:
                too_heavy += 1
                continue
            key, index = source.key ^ heirs.local_keys[local] ^ heirs.local_keys[branch.local], count
            if not block.never_merges:
                position = _find(heirs, key, mask)
                index = heirs.table[position] = count if heirs.table[position] < 0 else heirs.table[position]
            heir = heirs.facts[index]
            heir.is_sum = index < count or branch.factor != ONE
            if index == count:
                heir.key, heir.source, heir.local = key, slot, branch.local
                heir.value, heir.scale = source.value, source.scale * branch.scale
                heir.weight, heir.outlook = source.weight + branch.weight, source.outlook + branch.outlook
                for column in range(gains.shape[1]):
                    heirs.amounts[index, column] = 0
                count += 1
            _link(strings, slot, gains, number, heirs, index, links)
            links += 1
    for slot in range(len(strings.levels) if block.clears else 0):  # a string elsewhere may equal an heir
        index = -1 if strings.levels[slot] < 0 else heirs.table[_find(heirs, strings.facts[slot].key, mask)]
        if index >= 0:
            _retire(strings, slot)
            _link(strings, slot, gains, _UNCHANGED, heirs, index, links)
            heirs.facts[index].is_sum, links, leaving = True, links + 1, leaving + 1
    return count, links, leaving, too_heavy


@compiled
def _admit(block: np.record, strings: Strings, heirs: Heirs, index: int, progress: np.record) -> None:
    """Gives an heir a slot, and a value if it needs one."""
    heir, slot = heirs.facts[index], progress.end
    if progress.free:
        progress.free -= 1
        slot = strings.free[progress.free]
    else:
        progress.end += 1
    if heir.is_sum:
        heir.value, heir.scale = progress.values, 1.0
        progress.values += 1
    own, strings.levels[slot] = strings.facts[slot], heir.level
    own.key, own.scale, own.value, own.weight, own.outlook = heir.key, heir.scale, heir.value, heir.weight, heir.outlook
    for column in range(heirs.amounts.shape[1]):
        strings.amounts[slot, column] = heirs.amounts[index, column]
    for word in range(divided_up(progress.places, PLACES_PER_WORD)):
        strings.paulis[word, slot] = strings.paulis[word, heir.source]
    changed = heir.local ^ strings.locals[heir.source]
    for position in range(block.width):
        place, bits = strings.places[block.qubits[position]], (changed >> 2 * (block.width - 1 - position)) & 3
        strings.paulis[place // PLACES_PER_WORD, slot] ^= bits << 2 * (place % PLACES_PER_WORD)


@compiled
def _note(steps: Steps, strings: Strings, heirs: Heirs, links: int, notes: Arithmetic, progress: np.record) -> None:
    """The products that give the new values."""
    for number in range(links):
        link = heirs.links[number]
        heir, source, branch = heirs.facts[link.heir], strings.facts[link.source], steps.branches[link.branch]
        if heir.is_sum and heir.level != FREE:
            product, notes.scales[progress.products] = notes.products[progress.products], source.scale * branch.scale
            product[0], product[1], product[2] = heir.value, source.value, branch.factor
            progress.products += 1


@inlined
def _prepare(block: np.record, keys: np.ndarray, heirs: Heirs, links: int) -> int:
    """Fills the local strings' keys, empties enough of the table, and gives the mask for that part."""
    for local in range(4**block.width):
        heirs.local_keys[local] = 0
        for position in range(block.width):
            heirs.local_keys[local] ^= keys[block.qubits[position], (local >> 2 * (block.width - 1 - position)) & 3]
    size = 1
    while size < 2 * links and not block.never_merges:
        size *= 2
    heirs.table[:size] = -1
    return size - 1


@inlined
def _in_use(all: Strings, end: int) -> Strings:
    return Strings(all.paulis, all.facts, all.levels[:end], all.amounts, all.free, all.locals, all.census, all.places)


def _pull_back(
    steps: Steps, gains: np.ndarray, strings: Strings, heirs: Heirs, notes: Arithmetic, rules: Rules, state: np.ndarray
) -> None:
    """Goes on until the steps end, a step lacks room, or it is time to let Python look for Ctrl-C."""
    progress, work = state[0], 0
    if progress.step < 0:
        for slot in range(progress.end):
            strings.levels[slot] = level_of(strings.amounts, slot, strings.facts[slot].outlook, rules)
            strings.census[strings.levels[slot]] += 1
        progress.step = 0
    while progress.step < len(steps.blocks) and work < WORK_PER_CALL:
        block, is_met = steps.blocks[progress.step], False
        for position in range(block.width):
            is_met |= strings.places[block.qubits[position]] >= 0
        if not is_met:
            progress.step += 1
            continue
        wanted = _read_locals(block, steps, strings, progress)
        if progress.end + 2 * wanted > len(strings.levels) or progress.products + 2 * wanted > len(notes.scales):
            progress.wanted = wanted
            return
        mask, end = _prepare(block, steps.keys, heirs, wanted), progress.end
        count, links, leaving, too_heavy = _branch_out(
            block, steps, gains, _in_use(strings, end), heirs, mask, rules.max_weight
        )
        for index in range(count):
            heirs.facts[index].level = level_of(heirs.amounts, index, heirs.facts[index].outlook, rules)
            strings.census[heirs.facts[index].level] += 1
        excess = end - progress.free - leaving + count - rules.max_terms
        if excess > 0:
            drop_lowest(strings, heirs, count, excess, rules, progress)
        for index in range(count):
            if heirs.facts[index].level != FREE:
                _admit(block, strings, heirs, index, progress)
        if not rules.seed:
            _note(steps, strings, heirs, links, notes, progress)
        for slot in range(end):
            if strings.levels[slot] == LEAVING:
                release(strings, slot, progress)
        progress.most_alive = max(progress.most_alive, progress.end - progress.free)
        progress.step, progress.dropped, work = progress.step + 1, progress.dropped + too_heavy, work + end + links


PULL_BACK = Entry("Pauli propagation", _pull_back)
