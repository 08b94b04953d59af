PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-newest test-install lint docs benchmark

demo: .venv/installed
	TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/python -m tfqnn.demo

test: .venv/installed
	$(BIN)/python -m pytest -n 2 -q

# Without TensorFlow Quantum, and so on the newest TensorFlow and Cirq.
test-newest: .venv-newest/installed
	.venv-newest/bin/python -m pytest -n 2 -q

# Outside the checkout: a wheel and the last commit's git URL, each without and with the tfq extra.
test-install:
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; cd "$$folder"; \
	git clone -q "$(CURDIR)" source; $(PYTHON) -m pip wheel -q --no-deps ./source; rm -rf source; \
	for extra in "" "[tfq]"; do \
		$(PYTHON) -m venv --clear venv; \
		for origin in "file://$$folder/$$(echo *.whl)" "git+file://localhost$(CURDIR)"; do \
			venv/bin/pip install -q "tfqnn$$extra @ $$origin"; \
			TF_CPP_MIN_LOG_LEVEL=3 venv/bin/python -m tfqnn.demo; \
			venv/bin/pip uninstall -q -y tfqnn; \
		done; \
	done

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The manual as a site, in build/site. Any warning fails it.
docs: .venv-docs/installed
	.venv-docs/bin/python docs/site/gather.py
	.venv-docs/bin/zensical build --clean --strict

PEERS := .venv-peers/installed .venv-kernel-peers/installed .venv-propagation-peers/installed .release/tfqnn

benchmark: .venv/installed $(PEERS)
	set -e; for command in ratios survey growth loops features kernels wide trajectories propagation; do \
		$(BIN)/python -m experiments.benchmarks $$command; \
	done

.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[tfq,dev]"
	touch $@

.venv-newest/installed: setup.py
	$(PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install -e ".[dev]"
	touch $@

.venv-docs/installed: docs/site/requirements.txt
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/pip install -r $<
	touch $@

.venv-peers/installed: Makefile
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install pennylane==0.45.1 pennylane-lightning==0.45.0 tensorcircuit-ng==1.11.0 jax==0.10.2 \
		mindquantum==0.12.0
	touch $@

.venv-kernel-peers/installed: Makefile
	$(PYTHON) -m venv .venv-kernel-peers
	.venv-kernel-peers/bin/pip install qiskit==2.6.3 qiskit-machine-learning==0.9.1 squlearn==0.12.0 qulacs==0.6.14 \
		pennylane==0.45.1 pennylane-lightning==0.45.0
	touch $@

.venv-propagation-peers/installed: Makefile
	$(PYTHON) -m venv .venv-propagation-peers
	.venv-propagation-peers/bin/pip install pauli-prop==0.2.1 propaq==0.1.8
	touch $@

# Release 0.3.0, which the benchmark times as it does another library.
.release/tfqnn:
	mkdir -p .release
	git archive 5db260d tfqnn | tar -x -C .release
