# Needs only Python, git and make: without uv on PATH, a private copy is installed in .tools.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --frozen

.PHONY: repro replicate test test-slow test-all lint bench soak

repro: $(UV)
	@test -e .git || git init --quiet  # DVC needs a repository, and an unpacked archive has none
	$(RUN) dvc repro

# The paper's claims, and when leaves help, on every real log under LEAFCLICK_DATA.
# SETTINGS takes more, like seed=0,1.
replicate: $(UV)
	$(RUN) leafclick sweep --real-logs $(foreach setting,$(SETTINGS),'$(setting)')
	cp reports/sweep.svg docs/replication.svg
	cp reports/sweep.csv docs/replication.csv
	cp reports/sweep_conditions.svg docs/conditions.svg
	cp reports/sweep_conditions.csv docs/conditions.csv

PYTEST := $(RUN) pytest --numprocesses 2 --dist worksteal

test: $(UV)
	$(PYTEST) -m "not slow"

test-slow: $(UV)
	$(PYTEST) -m slow

test-all: $(UV)
	$(PYTEST)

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
