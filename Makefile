PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-slow lint gpu-check benchmark peers

install: .venv/.installed

# torch goes first, so that nothing else picks another build of it.
.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0
	$(PIP) --editable ".[dev]"
	touch $@

peers: .venv/.peers

.venv/.peers: .venv/.installed
	$(PIP) --editable ".[peers]"
	touch $@

demo: install
	$(BIN)/bayesgait demo --out demo --overwrite

test: install
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: install
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: peers
	$(BIN)/python inference/speed.py

# The tests include the segmenter, whose weights are downloaded once.
gpu-check: install
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no GPU.')"
	$(BIN)/pytest -q -m gpu --durations 5
	$(BIN)/python inference/speed.py --device cuda --only encoder sweep many-comparisons --out out/speed-cuda
