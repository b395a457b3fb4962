# Needs only Python, git and make: without uv on PATH, a private copy is installed in .tools.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --frozen

.PHONY: repro test lint bench soak

repro: $(UV)
	@test -e .git || git init --quiet  # DVC needs a repository, and an unpacked archive has none
	$(RUN) dvc repro

test: $(UV)
	$(RUN) pytest --numprocesses 2 --dist worksteal

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: $(UV)
	$(RUN) --group bench python -m benchmarks $(PARTS)

KILLS := 100
SEED := 0
soak: $(UV)
	PYTHONPATH=tests $(RUN) python -m soak --kills $(KILLS) --seed $(SEED) $(PARTS)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
