import datetime

import pytest

from tests.noise.devices import load, properties
from tfqnn import noise

# Made-up figures, under the titles of IBM's exports.
OLDER = """\
"Qubit","T1 (us)","T2 (us)","Readout assignment error ","Prob meas0 prep1 ","Prob meas1 prep0 ","ID error ",\
"√x (sx) error ","Pauli-X error ","ECR error ","Gate time (ns)","Operational"
"0","300.5","200","0.02","0.03","0.01","0.5","0.001","0.002","","","true"
"1","100","","0.05","","","0.5","0.003","0.004","1_2:0.014;1_0:0.006","1_0:500;1_2:600","true"
"2","150","90","0.02","0.02","0.02","0.5","0.001","0.001","","","false"
"""
NEWER = """\
Qubit,T1 (us),T2 (us),Readout assignment error,Prob meas0 prep1,Prob meas1 prep0,Single-qubit gate length (ns),\
√x (sx) error,Pauli-X error,CZ error,Gate length (ns),RZZ error,Operational
0,300,200,0.02,0.03,0.01,32,0.001,0.002,1:0.006,1:68,1:0.5,Yes
1,100,80,0.02,0.03,0.01,24,0.003,0.004,0:0.006,0:68,0:0.5,Yes
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "device.csv").write_bytes(text.encode(encoding, errors="replace"))
    return noise.from_ibm_properties(tmp_path / "device.csv").to_config()


def test_the_older_export(tmp_path):
    config = read(tmp_path, OLDER)
    assert config["qubits"] == [[300.5, 200, 0.01, 0.03], [100, None, 0.05, 0.05], [150, 90, 0.02, 0.02]]
    assert config["gates"] == {
        "ecr": [[1, 0, 0.006, 500], [1, 2, 1, 600]],
        "sx": [[0, 0.001, 0], [1, 0.003, 0], [2, 1, 0]],
        "x": [[0, 0.002, 0], [1, 0.004, 0], [2, 1, 0]],
    }


def test_the_newer_export(tmp_path):
    assert read(tmp_path, NEWER)["gates"] == {
        "cz": [[0, 1, 0.006, 68], [1, 0, 0.006, 68]],
        "sx": [[0, 0.001, 32], [1, 0.003, 24]],
        "x": [[0, 0.002, 32], [1, 0.004, 24]],
    }


def test_columns_in_another_order(tmp_path):
    reordered = "\n".join(",".join(line.split(",")[::-1]) for line in NEWER.splitlines())
    assert read(tmp_path, reordered) == read(tmp_path, NEWER)


def test_an_export_that_a_spreadsheet_saved_again(tmp_path):
    saved = "Calibration\r\n\r\n" + OLDER.replace('","', '";"').replace(".", ",").replace("\n", "\r\n") + ";;;\r\n"
    assert read(tmp_path, saved, "cp1252") == read(tmp_path, OLDER)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("T1 (us)", "T1 (ms)", r"lacks the columns \['T1 \(us\)'\]"),
        ("ECR error", "MS error", "none of the columns"),
        ('"300.5"', '"1,300"', r"line 2, `T1 \(us\)` must be a plain number.*1,300"),
        ('\n"2"', '\n"1"', "line 4, qubit 1 is listed twice"),
        ('\n"2"', '\n"3"', "no row for qubit 2"),
        (',"","false"', "", "line 4 has 10 cells"),
        ("1_2:0.014", "0.014", "line 3, `ECR error` must be a list"),
        ("Qubit", "Name", "no header row"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"device.csv.*{message}"):
        read(tmp_path, OLDER.replace(old, new))


def test_the_dict_from_qiskit_with_its_datetimes(tmp_path):
    date = datetime.datetime(2024, 9, 12, tzinfo=datetime.UTC)
    document = properties([(0, 1)])
    expected = load(tmp_path, document | {"last_update_date": "2024-09-12T00:00:00+00:00"})
    dated = [[record | {"date": date} for record in qubit] for qubit in document["qubits"]]
    assert noise.from_ibm_properties(document | {"last_update_date": date, "qubits": dated}) == expected
    with pytest.raises(TypeError, match=r"to_dict\(\)"):
        noise.from_ibm_properties(object())
