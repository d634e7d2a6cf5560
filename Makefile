PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs bench

install: .venv/.dev

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra: .venv/.train, .venv/.dev, .venv/.docs, .venv/.bench
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: .venv/.train
	$(BIN)/cxrprep build --source demo --root demo/images --cache demo/cache --augment 2
	$(BIN)/cxrprep show demo --cache demo/cache --out demo
	$(BIN)/cxrtrain run --dataset demo --cache demo/cache --out demo/pa-vit --folds 2 --weights none \
		--backbone resnet18 --input-size 64 --epochs 6 --batch-size 15 --learning-rate 3e-4 \
		--set optimizer=adam --set keep=last --set cross_blocks=1 --set rotation=0 --set shift=0
	$(BIN)/cxrtrain run --dataset demo --cache demo/cache --out demo/dssae --folds 2 --model dssae \
		--epochs 100 --set optimizer=adam

# The processes already fill the cores, and threads within them would only wait for each other.
test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

bench: .venv/.bench
	$(BIN)/python -m benchmarks
