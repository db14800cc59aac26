# `make bench BENCH='-p pingpong-8,barrier -c ferrule,intel'` passes options to the driver.
# A peer that cannot be installed is left out of the table.
.PHONY: bench
bench:
	$(MAKE) stage PROFILE=release
	-c-tests/outside/install namespaces peers lammps hpcc scalapack
	c-tests/bench/run --plots target $(BENCH)
