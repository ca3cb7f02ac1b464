PYTHON ?= python3
BIN := .venv/bin
# Two processes of one thread each. The tests start many interpreters, so bytecode is cached even where an image says not to.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

.PHONY: install demo test test-fast lint bench soak gpu-check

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
	$(BIN)/python benchmarks/contention.py
	$(BIN)/python benchmarks/growth.py

soak: install
	$(BIN)/python -m tests.soak --kills 200

# It installs nothing, so that it needs no network. BIN=FOLDER chooses another environment that has steadyfit and pytest.
gpu-check:
	@$(BIN)/python -c 'import sys, torch; sys.tracebacklimit = 0; torch.cuda.init()'
	$(BIN)/python -m pytest --confcutdir tests/gpu tests/gpu; checked=$$?; $(BIN)/python benchmarks/gpu.py && exit $$checked

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
