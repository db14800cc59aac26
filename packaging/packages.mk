# The packages, included by the top-level Makefile. Each is made from a fresh `make install`, and left in DIST.

DIST ?= target/dist
PYTHON ?= python3
TARBALL_NAME = ferrule-mpi-$(VERSION)-linux-$(shell uname -m)

.PHONY: packages wheel deb tarball
packages: wheel deb tarball

# $(call package,COMMAND): runs COMMAND with the tree installed in $$DESTINATION, a folder of $$scratch.
package = set -e; mkdir -p "$(DIST)"; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
    DESTINATION=$$scratch/$(TARBALL_NAME); $(INSTALL_TREE); $(1)

wheel: stage
	@$(call package,INSTALLED_TREE="$$DESTINATION" $(PYTHON) -m pip wheel --no-deps --wheel-dir "$(DIST)" .)

deb: stage
	@$(call package,packaging/debian/build "$$DESTINATION" $(VERSION) "$(DIST)")

tarball: stage
	@$(call package,tar -czf "$(DIST)/$(TARBALL_NAME).tar.gz" --owner=0 --group=0 --sort=name -C "$$scratch" $(TARBALL_NAME))
	@echo "Wrote $(DIST)/$(TARBALL_NAME).tar.gz"
