PYTHON ?= python3
BIN := .venv/bin
ROUNDS ?= 10
RELEASE ?= 245522e
BASE_IMAGE ?= docker.io/library/python:3.11-slim

.PHONY: demo test test-install lint unit e2e e2e-kind e2e-kubelet parity crds docs bench replay packing faults soak test-alerts test-browser test-image chart test-chart

demo: .venv/installed  ## Tell the story on a local sandbox.
	$(BIN)/muster demo

test: lint unit e2e  ## Everything that a change must pass.

test-install: .venv/installed  ## Install a wheel, and the last commit, elsewhere and run the demo of each.
	$(BIN)/pytest -q -m install e2e/test_install.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

unit: .venv/installed
	$(BIN)/pytest -q -n 2 tests

e2e: .venv/installed
	$(BIN)/pytest -q -n 3 --dist loadfile e2e

e2e-kind: .venv/installed  ## The e2e tests that need no sandbox, on the image in kind. Needs Docker.
	e2e/kind.sh $(BIN)/pytest -q e2e

e2e-kubelet: .venv/installed  ## The image and the chart on a real kubelet, and an upgrade from RELEASE. Needs root.
	BASE_IMAGE=$(BASE_IMAGE) RELEASE=$(RELEASE) $(BIN)/pytest -v e2e/kubelet/scenarios.py

parity: .venv/installed  ## Compare thousands of decisions with kube-scheduler's. ARGS=--help lists the options.
	$(BIN)/python -m e2e.parity $(ARGS)

faults: .venv/installed  ## Every fault ROUNDS times in a row, with the time that failover takes.
	for round in $$(seq $(ROUNDS)); do \
		echo "Round $$round of $(ROUNDS)"; \
		$(BIN)/pytest -q e2e/faults/test_*.py e2e/faults/timings.py || exit 1; \
	done

soak: .venv/installed  ## Ten minutes of churn. ARGS=--seconds=60 for less, ARGS=--queue=2000 for a long queue.
	$(BIN)/python -m e2e.soak $(ARGS)

test-alerts: .venv/installed  ## The alert rules' unit tests. Needs promtool.
	$(BIN)/pytest -q e2e/promtool.py

test-browser: .venv/installed  ## The dashboard in headless Chromium, which must be on the PATH or in CHROMIUM.
	$(BIN)/pip install -q -c constraints.txt -e '.[browser]'
	$(BIN)/pytest -q e2e/browser.py

test-image: .venv/installed  ## Build the image on BASE_IMAGE and schedule a gang with it. Needs buildah.
	BASE_IMAGE=$(BASE_IMAGE) $(BIN)/pytest -q e2e/image.py

test-chart: .venv/installed  ## Render, install, upgrade and uninstall the chart. Needs Helm 4.
	$(BIN)/pytest -q e2e/chart.py

chart: .venv/installed  ## Regenerate what the chart takes from manifests/ and crds/.
	$(BIN)/python charts/generate.py

crds: .venv/installed  ## Regenerate crds/ from the models.
	$(BIN)/python -m muster.api.crds crds

docs: .venv/installed  ## Regenerate docs/plugins.md from the plugins.
	$(BIN)/python -m muster.offline.catalog > docs/plugins.md

bench: .venv/installed  ## Race kube-scheduler. ARGS=--help lists the options.
	$(BIN)/python -m benchmarks $(ARGS)

replay: .venv/installed  ## Large gangs among small jobs, in virtual time. With DATA=FOLDER, queues on Microsoft's traces.
	$(BIN)/python -m $(if $(DATA),benchmarks.tenant_replay "$(DATA)",benchmarks.replay) $(ARGS)

packing: .venv/installed  ## The GPUs that profiles allocate on Alibaba's traces, which are in the folder DATA.
	$(BIN)/python -m benchmarks.packing "$(or $(DATA),$(error give DATA=FOLDER, as docs/packing.md describes))" $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[sandbox,dev]'
	touch $@
