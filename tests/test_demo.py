import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tfqnn
from tfqnn import demo

ROOT = Path(tfqnn.__file__).parents[1]


def test_the_demo_learns_compares_and_prints_tidily():
    result = subprocess.run([sys.executable, "-m", "tfqnn.demo"], cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    accuracy = {name: float(value) for name, value in re.findall(r"(\w+) test accuracy: ([\d.]+)%", result.stdout)}
    assert accuracy["Wine"] > 80 and accuracy["Noisy"] > 80 and accuracy["Digits"] > 90
    for step in ('engine="qsim"', "load_model", "tf.saved_model.load"):
        assert f"{step}: same outputs" in result.stdout
    assert "Qubits simulated: 4 of 13" in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 100


@pytest.mark.parametrize("wrong", [1e-3, np.nan])
def test_a_failed_comparison_exits_with_an_error(wrong):
    with pytest.raises(SystemExit, match="qsim: FAILED"), demo._quiet_logs():
        demo._compare("qsim", np.array([0, wrong]), np.zeros(2))
