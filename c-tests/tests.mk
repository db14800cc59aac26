# The test targets, included by the top-level Makefile. docs/testing.md describes them.

.PHONY: test test-rust test-loom test-c test-outside soak

# One after the other even under -j: each part wants all the cores.
test:
	$(MAKE) stage PROFILE=dev
	$(MAKE) test-rust
	$(MAKE) test-loom
	$(MAKE) test-c

test-rust:
	cargo test --workspace
	cargo test -p ferrule-apigen --features header --lib

test-loom:
	RUSTFLAGS="--cfg loom" cargo test -p ferrule-sys -p ferrule-btl --lib --target-dir target/loom loom

test-c:
	$(MAKE) stage PROFILE=dev
	cargo run -q -p ferrule-c-tests -- --stage target/stage/dev $(FILTER)

test-outside:
	$(MAKE) stage PROFILE=release
	c-tests/outside/run

# Seven tests kill, so 72 kills each make over 500.
soak:
	RANDOM_SEEDS=$${RANDOM_SEEDS:-6} RANDOM_KILLS=$${RANDOM_KILLS:-72} $(MAKE) test-c FILTER=random::
