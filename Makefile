PYTHON ?= python3
BIN := .venv/bin
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

.PHONY: bench mutation demo proved test soak

.venv/ready: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[train,cluster,testing,dev]"
	$(BIN)/pip install --quiet --constraint requirements.txt --no-deps auto_LiRPA  # a peer for the tests; its own pins are too old
	touch $@

demo: .venv/ready
	$(BIN)/python examples/demo.py

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8

proved: .venv/ready  # needs Debian's coq, libcoq-coquelicot, libcoq-interval, ocaml-findlib and libzarith-ocaml-dev
	$(MAKE) --jobs $(JOBS) --directory proofs/coq
	install proofs/coq/build/outward-proved $(BIN)
	OMP_NUM_THREADS=1 OUTWARD_PROVED=$(abspath $(BIN))/outward-proved $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 proofs/coq/tests

bench: .venv/ready
	$(BIN)/python benchmarks/bounds.py
	$(BIN)/python benchmarks/generator.py
	$(BIN)/python benchmarks/provers.py
	$(BIN)/python benchmarks/crown.py

soak: .venv/ready
	OMP_NUM_THREADS=1 HYPOTHESIS_PROFILE=soak $(BIN)/pytest --quiet -m soak --numprocesses $(JOBS) --maxprocesses 8 tests/enclosures tests/proof tests/soundness

mutation: .venv/ready  # ONLY='linear.py _Sums' chooses a file or a function
	OMP_NUM_THREADS=1 $(BIN)/python tests/mutation/run.py --jobs $(JOBS) '$(ONLY)'
