//! `MPI_Alloc_mem`. Allocations are listed, so that freeing anything else is an error and not a crash.

use std::alloc::{self, Layout};

use crate::{Engine, Result};

const CACHE_LINE: usize = 64;

impl Engine {
    pub fn allocate(&mut self, size: usize, alignment: usize) -> Result<usize> {
        let shortage = || error!(NoMem, "size is {size}, and there is not that much memory");
        let layout = Layout::from_size_align(size.max(1), alignment.max(CACHE_LINE)).map_err(|_| shortage())?;
        // SAFETY: the layout is not empty.
        let address = unsafe { alloc::alloc(layout) } as usize;
        self.process.allocations.extend((address != 0).then_some((address, layout)));
        if !self.log_allocation(address != 0) {
            return self.free_allocation(address).and(Err(shortage()));
        }
        Ok(address)
    }

    pub fn free_allocation(&mut self, address: usize) -> Result<()> {
        match self.process.allocations.remove(&address) {
            // SAFETY: the address came from `allocate` with this layout.
            Some(layout) => unsafe { alloc::dealloc(address as *mut u8, layout) },
            None => {
                require!(address == 0, Base, "base is {address:#x}, which did not come from MPI_Alloc_mem");
            }
        }
        Ok(())
    }
}
