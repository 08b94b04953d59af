PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-newest lint benchmark

demo: .venv/installed
	TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/python -m tfqnn.demo

test: .venv/installed
	$(BIN)/python -m pytest -n 2 -q

# Without TensorFlow Quantum, and so on the newest TensorFlow and Cirq.
test-newest: .venv-newest/installed
	.venv-newest/bin/python -m pytest -n 2 -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/installed .venv-peers/installed
	$(BIN)/python -m experiments.benchmarks ratios
	$(BIN)/python -m experiments.benchmarks survey
	$(BIN)/python -m experiments.benchmarks growth
	$(BIN)/python -m experiments.benchmarks features

.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[tfq,dev]"
	touch $@

.venv-newest/installed: setup.py
	$(PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install -e ".[dev]"
	touch $@

.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install pennylane==0.45.1 pennylane-lightning==0.45.0 tensorcircuit-ng==1.11.0 jax==0.10.2
	touch $@
