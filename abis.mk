# The ABIs, and the files laid for each. src/audit/libraries.rs lists the sonames that are redirected to them.

# $(call companion,PATH,LIBRARY IN THE SAME FOLDER): an empty library that needs the other one. Only a real file with
# the soname that a program asks for keeps the original out under LD_PRELOAD. DT_RPATH beats LD_LIBRARY_PATH.
COMPANION = $(CC) -shared -nostdlib -o $(NEW) -x c /dev/null -x none -Wl,--no-as-needed $< \
    -Wl,-soname,$(@F),--disable-new-dtags,-rpath,'$$ORIGIN'
companion = $(eval LAID += $(1))$(eval $(STAGE)/$(1): $(STAGE)/$(dir $(1))$(2) ; $$(call replace,$$(COMPANION)))

# The MPI-5 standard ABI.
$(call built,lib/libmpi_abi.so.1,libmpi_abi.so)
$(call link,lib/libmpi_abi.so,libmpi_abi.so.1)

# MPICH and Intel MPI.
$(call built,lib/ferrule/mpich/libmpi.so.12,libferrule_mpich.so)
$(foreach name,mpich mpicxx mpichcxx, \
    $(call companion,lib/ferrule/mpich/lib$(name).so.12,libmpi.so.12))
# Both lead to the real library: the linker does not take symbols from what an empty one needs.
$(foreach name,mpi mpich,$(call link,lib/ferrule/mpich/lib$(name).so,libmpi.so.12))

# Open MPI.
$(call built,lib/ferrule/openmpi/libmpi.so.40,libferrule_openmpi.so)
$(call link,lib/ferrule/openmpi/libmpi.so,libmpi.so.40)
$(call companion,lib/ferrule/openmpi/libmpi_cxx.so.40,libmpi.so.40)

# Fortran. A generated source keeps its date unless its text changes, so that it is compiled only then.
FORTRAN := $(BUILT)/fortran
$(BUILT)/fortran-source: cargo-build ;
$(FORTRAN)/%.txt: $(BUILT)/fortran-source $(BUILT)/libmpi_abi.so
	@mkdir -p $(@D) && $< $* >$(NEW) && if cmp -s $(NEW) $@; then rm $(NEW); else mv -f $(NEW) $@; fi

# $(call fortran-companion,PATH,LIBRARY IN THE SAME FOLDER,SOURCE): a companion that also holds what the original's
# compiled modules make programs import.
FORTRAN_COMPANION = $(CC) -shared -fPIC -O1 -Wall -Wextra -o $(NEW) -x c $< -x none -Wl,--no-as-needed $| \
    -Wl,-soname,$(@F),--disable-new-dtags,-rpath,'$$ORIGIN'
fortran-companion = $(eval LAID += $(1))$(eval \
    $(STAGE)/$(1): $(FORTRAN)/$(3).txt | $(STAGE)/$(dir $(1))$(2) ; $$(call replace,$$(FORTRAN_COMPANION)))
$(foreach name,mpifort mpichfort,$(call fortran-companion,lib/ferrule/mpich/lib$(name).so.12,libmpi.so.12,mpich))
$(foreach name,mpifh usempi usempi_ignore_tkr, \
    $(call fortran-companion,lib/ferrule/openmpi/libmpi_$(name).so.40,libmpi.so.40,openmpi))
$(call fortran-companion,lib/ferrule/openmpi/libmpi_usempif08.so.40,libmpi.so.40,openmpi-f08)

# The module `mpi`, compiled here if there is a compiler. mpifort compiles it again for any other.
FERRULE_FC ?= gfortran
$(call copy,share/ferrule/mpi.F90,$(FORTRAN)/module.txt)
ifneq ($(shell command -v $(firstword $(FERRULE_FC))),)
$(FORTRAN)/mpi.mod: $(STAGE)/share/ferrule/mpi.F90
	@cd $(@D) && $(FERRULE_FC) -c "$(abspath $<)" && touch mpi.mod
$(call copy,include/mpi.mod,$(FORTRAN)/mpi.mod)
LAID += share/ferrule/mpi.mod.compiler
$(STAGE)/share/ferrule/mpi.mod.compiler: $(FORTRAN)/mpi.mod
	$(call replace,LC_ALL=C $(FERRULE_FC) --version >$(NEW))
endif

# MX without the hardware.
$(call built,lib/ferrule/mx-emulator/libmyriexpress.so,libmyriexpress.so)
