PYTHON ?= python3
export PYTHON
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

# Everything is built in one profile and as one workspace, so the dependencies are compiled once.
BUILD_FLAGS := --release --locked $(if $(CARGO_CONFIG),--config $(CARGO_CONFIG))
CARGO_FLAGS := $(BUILD_FLAGS) --workspace
# maturin builds the Python module. Were cargo to build it too, each would undo the other's work.
RUST_ONLY := $(CARGO_FLAGS) --exclude ripplestream-python
TARGET := $(or $(CARGO_TARGET_DIR),target)
BUILT := $(TARGET)/release
# Many tests wait for servers, so more run at once than there are cores. A file's tests share Spark or Dask.
PARALLEL := --numprocesses 3 --dist loadfile
WHEELS := $(TARGET)/wheels
# Whether a wheel has FFmpeg `bundled`, or uses that of the `system`.
FFMPEG ?= bundled
# For a build that is wanted soon, and need not be the fastest.
QUICK_FLAGS := --target-dir $(TARGET)/quick --config .ci/cargo.toml

# Tests leave nothing in the user's own cache.
test quick: export RIPPLESTREAM_CACHE = $(abspath $(BUILT)/../test-cache)

.PHONY: demo setup wheel manual test quick lint lint-rust lint-python bench system servers runner

## Runs the main job on generated series and video, in ./demo. It builds only what that takes, and optimises little.
demo: system
	cargo build --release --locked $(QUICK_FLAGS) --package ripplestream --package ripplestream-datasets --bins \
		--no-default-features --features ripplestream/cli,ripplestream/sql,ripplestream/video
	scripts/demo $(TARGET)/quick/release

## Leaves .venv/bin/ripplestream, and a .venv/bin/python that imports ripplestream.
setup: .venv/ready
	cargo build $(RUST_ONLY)
	maturin develop $(BUILD_FLAGS) --manifest-path python/Cargo.toml
	install $(BUILT)/ripplestream .venv/bin/ripplestream

## Leaves a wheel in target/wheels. The flags and the interpreter are those of `setup`, so it reuses that build.
wheel: .venv/ready
	rm -rf $(WHEELS)
	maturin build $(BUILD_FLAGS) --manifest-path python/Cargo.toml --interpreter $(VIRTUAL_ENV)/bin/python --out $(WHEELS)/unbundled
	scripts/bundle-wheel.py $(WHEELS)/unbundled/*.whl $(WHEELS) --ffmpeg $(FFMPEG)

## Builds the manual as a site with search, in target/manual.
manual: setup
	mkdocs build --strict --quiet --site-dir $(TARGET)/manual

## Runs every Rust and Python test and the demo, and tries the wheel in a clean environment.
test: setup wheel manual servers runner
	cargo nextest run $(RUST_ONLY)
	cargo test $(RUST_ONLY) --doc
	cd python && pytest $(PARALLEL)
	scripts/test-install wheel $(WHEELS)/*.whl
	cd $(TARGET) && $(CURDIR)/scripts/demo release >/dev/null

## Builds as CI does but incrementally, and runs the Rust tests that take no real data and little time.
quick: export CARGO_INCREMENTAL = 1
quick: servers runner
	cargo fmt --all --check
	cargo nextest run --profile quick $(QUICK_FLAGS) $(RUST_ONLY)

lint: lint-rust lint-python

## The second clippy is of the library without its features.
lint-rust: .venv/bin/pip
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- --deny warnings
	cargo clippy $(RUST_ONLY) --exclude ripplestream-benches --no-default-features -- --deny warnings

lint-python: .venv/ready
	ruff format --check .
	ruff check .
	cd python && mypy

## Measures series, video and replication beside their peers. It needs RIPPLESTREAM_DATA and RIPPLESTREAM_DETECTOR.
bench: setup servers
	pip install --quiet --requirement benches/peers/requirements.txt
	$(BUILT)/bench-series
	$(BUILT)/bench-video
	$(BUILT)/bench-replication
	$(BUILT)/bench-agent
	$(BUILT)/bench-placement
	$(BUILT)/bench-cluster

## The servers that tests run on loopback. SeaweedFS, MinIO and MediaMTX are not in Debian.
servers: .venv/ready
	@scripts/install-system-packages chromium curl iproute2 minizinc mosquitto mosquitto-clients nats-server openssl postgresql-client restic rsync
	@command -v java >/dev/null || scripts/install-system-packages default-jre-headless
	@if command -v weed >/dev/null && command -v minio >/dev/null && command -v mediamtx >/dev/null; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(VIRTUAL_ENV)/servers --channel conda-forge \
			seaweedfs minio-server minio-client 'mediamtx=1.17' && \
		for program in weed minio mc mediamtx; do ln -sf ../servers/bin/$$program .venv/bin/; done; \
	else echo "The tests of S3 and RTSP need weed, minio, mc and mediamtx on the path, or micromamba to install them."; fi

## cargo-nextest, which runs each Rust test in a process of its own.
runner: .venv/bin/pip
	@if command -v cargo-nextest >/dev/null; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(VIRTUAL_ENV)/nextest --channel conda-forge cargo-nextest && \
		ln -sf ../nextest/bin/cargo-nextest .venv/bin/cargo-nextest; \
	else cargo install --locked --root $(VIRTUAL_ENV) cargo-nextest; fi

system:
	@scripts/install-system-packages

.venv/bin/pip: | system
	$(PYTHON) -m venv .venv

.venv/ready: python/requirements-dev.txt | .venv/bin/pip
	@echo "Installing into .venv:" $$(grep -v '^#' $<)
	.venv/bin/pip install --quiet --requirement $<
	touch $@
