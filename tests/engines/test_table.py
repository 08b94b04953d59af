from tests.paths import ROOT
from tfqnn.engines.table import ENGINES, PROPAGATION, SAMPLER

PAGE = ROOT / "docs" / "engines.md"


def test_the_manual_says_what_the_table_does():
    table = PAGE.read_text(encoding="utf-8").partition("| `engine` |")[2].partition("\n\n")[0]
    cells = [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]
    names = {SAMPLER.name: "a `cirq.Sampler`", PROPAGATION.name: "a `PauliPropagation`"}
    answers = {True: "yes", False: "no"}
    assert [[name, *abilities] for name, _, *abilities in cells] == [
        [names.get(row.name, f'`"{row.name}"`'), row.gradient, row.noise, answers[row.float64], answers[row.exports]]
        for row in (*ENGINES.values(), PROPAGATION, SAMPLER)
    ]
