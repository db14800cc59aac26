//! `MPI_Alloc_mem`. Allocations are listed, so that freeing anything else is an error and not a crash.

use std::alloc::{self, Layout};

use rustc_hash::FxHashMap;

use crate::{Engine, Result};

const CACHE_LINE: usize = 64;
/// A shorter block gets `malloc`'s own alignment, since any other makes that three times as slow.
const SHORTEST_ALIGNED: usize = 1024;

#[derive(Default)]
pub(super) struct Allocations {
    /// It is the likeliest to be freed next.
    latest: Option<(usize, Layout)>,
    earlier: FxHashMap<usize, Layout>,
}

impl Engine {
    #[inline]
    pub fn allocate(&mut self, size: usize, alignment: usize) -> Result<usize> {
        let shortage = || error!(NoMem, "size is {size}, and there is not that much memory");
        let least = if size < SHORTEST_ALIGNED { align_of::<libc::max_align_t>() } else { CACHE_LINE };
        let layout = Layout::from_size_align(size.max(least), alignment.max(least)).map_err(|_| shortage())?;
        // SAFETY: the layout is not empty.
        let address = unsafe { alloc::alloc(layout) } as usize;
        let Allocations { latest, earlier } = &mut self.process.allocations;
        if let Some((address, layout)) = std::mem::replace(latest, (address != 0).then_some((address, layout))) {
            earlier.insert(address, layout);
        }
        if !self.log_allocation(address != 0) {
            return self.free_allocation(address).and(Err(shortage()));
        }
        Ok(address)
    }

    #[inline]
    pub fn free_allocation(&mut self, address: usize) -> Result<()> {
        let Allocations { latest, earlier } = &mut self.process.allocations;
        match latest.take_if(|latest| latest.0 == address).map(|latest| latest.1).or_else(|| earlier.remove(&address)) {
            // SAFETY: the address came from `allocate` with this layout.
            Some(layout) => unsafe { alloc::dealloc(address as *mut u8, layout) },
            None => {
                require!(address == 0, Base, "base is {address:#x}, which did not come from MPI_Alloc_mem");
            }
        }
        Ok(())
    }
}
