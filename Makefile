PYTHON ?= python3

.PHONY: demo docs encoders test test-lowest test-quick

demo: .venv-demo/installed
	.venv-demo/bin/python -m benchmarks.demo

test: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	OMP_NUM_THREADS=1 .venv-test/bin/python -m pytest -q -n 2 --dist loadfile

# What the tests with real pretrained models and with PyTorch Geometric need. PyTorch goes first,
# at a fixed release: the newest would be a build of several GB for GPUs.
encoders: .venv-test/installed
	.venv-test/bin/python -m pip install -q torch==2.13.0
	.venv-test/bin/python -m pip install -q -e ".[encode]" torch_geometric

# Without notebooks, browsers, Dask and the other slow tests.
test-quick: .venv-test/installed
	OMP_NUM_THREADS=1 .venv-test/bin/python -m pytest -q -n 2 --dist loadfile -m "not slow"

docs: .venv-test/installed
	.venv-test/bin/sphinx-build -q -W --keep-going -c docs -d build/doctrees . build/site
	cp build/site/README.html build/site/index.html

# The same tests on the oldest dependencies that setup.cfg allows.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	sed -n 's/^ \{4\}\([a-z-]*\)\(\[.*\]\)\{0,1\}>=\(.*\)/\1==\3.0/p' setup.cfg > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install -q -c .venv-lowest/pins.txt -e ".[test]"
	SCIPY_ARRAY_API=1 .venv-lowest/bin/python -m pytest -q

.venv-demo/installed: setup.cfg
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install -q -e ".[pandas,explore]"
	touch $@

.venv-test/installed: setup.cfg
	$(PYTHON) -m venv .venv-test
	.venv-test/bin/python -m pip install -q -e ".[test]"
	touch $@
