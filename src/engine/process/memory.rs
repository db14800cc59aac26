//! `MPI_Alloc_mem`. Allocations are listed, so that freeing anything else is an error and not a crash.

use std::alloc::{self, Layout};

use crate::{Engine, Result};

const CACHE_LINE: usize = 64;
/// A shorter block gets `malloc`'s own alignment, since any other makes that three times as slow.
const SHORTEST_ALIGNED: usize = 1024;

impl Engine {
    pub fn allocate(&mut self, size: usize, alignment: usize) -> Result<usize> {
        let shortage = || error!(NoMem, "size is {size}, and there is not that much memory");
        let least = if size < SHORTEST_ALIGNED { align_of::<libc::max_align_t>() } else { CACHE_LINE };
        let layout = Layout::from_size_align(size.max(least), alignment.max(least)).map_err(|_| shortage())?;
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
