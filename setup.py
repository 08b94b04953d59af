from pathlib import Path

from setuptools import find_packages, setup

# TensorFlow Quantum has wheels for these platforms only, and its ops load on one TensorFlow release.
HAS_TFQ = 'sys_platform == "linux" and platform_machine == "x86_64" and python_version < "3.13"'
# On other Linux machines qsimcirq has no wheel, and building it needs a C++ compiler.
HAS_QSIM = 'sys_platform != "linux" or platform_machine == "x86_64"'

setup(
    name="tfqnn",
    version="0.4.0",
    description="Fast, exact quantum neural network layers for Keras 3",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    packages=find_packages(include=["tfqnn", "tfqnn.*"]),
    package_data={"tfqnn": ["py.typed"], "tfqnn.noise": ["*.json"]},
    python_requires=">=3.11",
    install_requires=[
        "cirq-core>=1.5",
        "joblib",
        "keras>=3.12",
        "keras-tuner>=1.4.7",
        "matplotlib",
        "networkx",
        "numba>=0.61",
        "numpy>=2",
        f"qsimcirq>=0.22; {HAS_QSIM}",
        "ply",  # Cirq's QASM parser imports it
        "scikit-learn>=1.6",
        "scipy",
        "sympy",
        "tensorboard",  # keras-tuner imports it
        "tensorflow>=2.18",
    ],
    extras_require={
        "tfq": [f"tensorflow-quantum==0.7.6; {HAS_TFQ}", f"tensorflow>=2.18,<2.19; {HAS_TFQ}"],
        "dev": [
            "cirq-aqt",
            "cirq-google",
            "cirq-ionq",
            "hypothesis",
            "mypy",
            "pandas",
            "pytest",
            "pytest-xdist",
            "ruff",
        ],
    },
)
