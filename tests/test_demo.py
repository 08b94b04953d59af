import re

import numpy as np
import pytest

from tests.processes import run_python
from tfqnn import demo


def test_the_demo_learns_compares_and_prints_tidily():
    printed = run_python("-m", "tfqnn.demo")
    accuracy = {name: float(value) for name, value in re.findall(r"(\w+) test accuracy: ([\d.]+)%", printed)}
    assert accuracy["Wine"] > 80 and accuracy["Noisy"] > 80 and accuracy["Digits"] > 90
    for step in ('engine="qsim"', "load_model", "tf.saved_model.load"):
        assert f"{step}: same outputs" in printed
    assert "Qubits simulated: 4 of 13" in printed
    assert max(map(len, printed.splitlines())) <= 100


@pytest.mark.parametrize("wrong", [1e-3, np.nan])
def test_a_failed_comparison_exits_with_an_error(wrong):
    with pytest.raises(SystemExit, match="qsim: FAILED"), demo._quiet_logs():
        demo._compare("qsim", np.array([0, wrong]), np.zeros(2))
