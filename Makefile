PYTHON ?= python3
DEVICE ?= cuda
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo notebooks test test-slow lint gpu-wheels gpu-check benchmark peers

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

.venv/.notebooks: .venv/.installed
	$(PIP) --editable ".[notebooks]"
	touch $@

notebooks: .venv/.notebooks
	$(BIN)/jupyter lab notebooks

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

gpu-wheels: install
	$(BIN)/python inference/gpu_wheels.py

# It needs neither a network nor .venv: only PYTHON with torch, and the folder that gpu-wheels made.
gpu-check:
	$(PYTHON) inference/gpu_check.py --device $(DEVICE)
