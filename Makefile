PYTHON ?= python3
BIN := .venv/bin
# Two processes of one thread each. The tests start many interpreters, so bytecode is cached even where an image says not to.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

.PHONY: install demo test test-fast lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "steadyfit needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	@$(BIN)/python examples/demo.py

test: install
	$(PYTEST)

# What runs quickly within pytest's own process, on SQLite. pyproject.toml says what each mark means.
test-fast: install
	$(PYTEST) -m 'not servers and not real_data and not slow'

bench: install
	$(BIN)/python benchmarks/engines.py
	$(BIN)/python benchmarks/service.py
	$(BIN)/python benchmarks/growth.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
