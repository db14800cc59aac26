# The faces, and the files laid for each. src/audit/libraries.rs lists the sonames that are redirected to them.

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
$(foreach name,mpich mpicxx mpichcxx mpifort mpichfort, \
    $(call companion,lib/ferrule/mpich/lib$(name).so.12,libmpi.so.12))
# Both lead to the real library: the linker does not take symbols from what an empty one needs.
$(foreach name,mpi mpich,$(call link,lib/ferrule/mpich/lib$(name).so,libmpi.so.12))

# Open MPI.
$(call built,lib/ferrule/openmpi/libmpi.so.40,libferrule_openmpi.so)
$(call link,lib/ferrule/openmpi/libmpi.so,libmpi.so.40)
$(call companion,lib/ferrule/openmpi/libmpi_cxx.so.40,libmpi.so.40)
