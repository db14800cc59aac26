# Cargo builds the code; this lays the installed tree in target/stage/PROFILE, and installs and runs from there.
#
#   make [stage]    build and lay the tree (PROFILE=release or dev)
#   make run        compile an example with our mpicc and run it on 4 ranks
#   make install    copy the tree to DESTDIR/PREFIX
#   make packages   write a wheel, a Debian package and a tarball to target/dist; also make wheel, deb, tarball
#   make header     write include/mpi.h and mpif.h again
#   make docs       write docs/tunables.md again
#   make test, make test-outside, make bench, make clean

PROFILE ?= release
PREFIX ?= /usr/local
CARGO ?= cargo
RUSTC ?= rustc

STAGE := target/stage/$(PROFILE)
BUILT := $(or $(CARGO_TARGET_DIR),target)/$(patsubst dev,debug,$(PROFILE))
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

.DEFAULT_GOAL := stage
.PHONY: stage cargo-build run install header docs clean
.SUFFIXES:

# Every path below the prefix. The calls to `copy` and `link`, here and in abis.mk, add to it.
LAID :=

# $(call replace,COMMAND): COMMAND writes $(NEW), which then takes the target's place in one step, so that a job
# running from the tree never sees half a file. A command that fails or is interrupted leaves none.
NEW = $@.$$$$.new
replace = @trap 'rm -f $(NEW)' EXIT; trap 'exit 1' HUP INT TERM; mkdir -p $(@D) && $(1) && mv -f $(NEW) $@

# $(call copy,PATH,SOURCE)
copy = $(eval LAID += $(1))$(eval $(STAGE)/$(1): $(2) ; $$(call replace,cp $$< $$(NEW)))
# $(call link,PATH,FILE IN THE SAME FOLDER)
link = $(eval LAID += $(1))$(eval $(STAGE)/$(1): | $(STAGE)/$(dir $(1))$(2) ; $$(call replace,ln -s $(2) $$(NEW)))
# $(call built,PATH,FILE THAT CARGO MAKES)
built = $(eval $(BUILT)/$(2): cargo-build ;)$(call copy,$(1),$(BUILT)/$(2))

cargo-build:
	$(CARGO) build --workspace --profile $(PROFILE)

# Meson tries this name too, and takes the wrapper with the highest version, so another MPI's must not show through.
# It comes first so that mpicc replaces it on a file system that ignores case.
$(call link,bin/mpiCC,mpicc)
$(foreach command,mpiexec ferrule mpicc,$(call built,bin/$(command),$(command)))
$(call link,bin/mpirun,mpiexec)
WRAPPERS := mpicxx mpic++ mpifort mpif90 mpif77
$(foreach command,$(WRAPPERS),$(call link,bin/$(command),mpicc))
$(foreach header,$(wildcard include/*.h),$(call copy,$(header),$(header)))

$(call link,share/man/man1/mpiCC.1,mpicc.1)
$(foreach page,$(wildcard docs/man/*.1),$(call copy,share/man/man1/$(notdir $(page)),$(page)))
$(foreach command,$(WRAPPERS),$(call link,share/man/man1/$(command).1,mpicc.1))
$(call link,share/man/man1/mpirun.1,mpiexec.1)

MANUAL := share/doc/ferrule-mpi
$(foreach file,README.md CHANGELOG.md LICENSE $(wildcard docs/*.md docs/*.svg),$(call copy,$(MANUAL)/$(file),$(file)))
LAID += $(MANUAL)/NOTICES
$(STAGE)/$(MANUAL)/NOTICES: packaging/notices Cargo.lock
	$(call replace,CARGO="$(CARGO)" $< >$(NEW))

# bash and fish look for a file with the command's name.
$(call copy,share/bash-completion/completions/ferrule,packaging/completions/ferrule.bash)
$(call copy,share/fish/vendor_completions.d/ferrule.fish,packaging/completions/ferrule.fish)
$(call copy,share/zsh/site-functions/_ferrule,packaging/completions/ferrule.zsh)
$(foreach command,mpiexec mpirun, \
    $(call link,share/bash-completion/completions/$(command),ferrule) \
    $(call link,share/fish/vendor_completions.d/$(command).fish,ferrule.fish))

include abis.mk

# Built without libc, which Cargo cannot do for one member of a workspace. `-z defs` proves that nothing needs it.
LAID += lib/ferrule/libferrule_audit.so
$(STAGE)/lib/ferrule/libferrule_audit.so: $(wildcard src/audit/*.rs)
	$(call replace,MAKEFLAGS= $(RUSTC) --edition 2024 --crate-type cdylib --crate-name ferrule_audit -C opt-level=3 -C lto \
	    -C panic=abort -C strip=symbols -C link-arg=-nostartfiles -C link-arg=-zdefs -o $(NEW) src/audit/lib.rs)

# Build systems ask pkg-config for other MPIs by name before they ask mpicc.
LAID += lib/pkgconfig/ferrule.pc
$(STAGE)/lib/pkgconfig/ferrule.pc: mpicc-wrapper/ferrule.pc.in Cargo.toml
	$(call replace,sed 's/@VERSION@/$(VERSION)/' $< >$(NEW))
$(foreach name,mpi mpi-c mpi-cxx mpi-fort mpich ompi ompi-c ompi-cxx ompi-fort, \
    $(call link,lib/pkgconfig/$(name).pc,ferrule.pc))

stage: $(addprefix $(STAGE)/,$(LAID))

run: stage
	@mkdir -p target/examples
	$(STAGE)/bin/mpicc -O2 -o target/examples/hello c-tests/examples/hello.c
	$(STAGE)/bin/mpiexec -n 4 target/examples/hello

# The destination reaches the shell as a variable, so that blanks and quotes in it need no care.
INSTALL_TREE = umask 022; for path in $(LAID); do \
    to="$$DESTINATION/$$path"; \
    mkdir -p "$${to%/*}"; \
    cp -P "$(STAGE)/$$path" "$$to.new"; \
    [ -L "$$to.new" ] || chmod a+rX "$$to.new"; \
    mv -f "$$to.new" "$$to"; \
    done

install: export DESTINATION = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
install: stage
	@set -e; $(INSTALL_TREE); echo "Installed Ferrule MPI $(VERSION) in $$DESTINATION"

header:
	$(CARGO) run -p ferrule-apigen --features header --bin write-header

docs:
	page=$$($(CARGO) run -q -p ferrule-cli --bin ferrule -- info --markdown) && printf '%s\n' "$$page" >docs/tunables.md

clean:
	$(CARGO) clean
	rm -rf target

include packaging/packages.mk
-include c-tests/tests.mk c-tests/bench/bench.mk
