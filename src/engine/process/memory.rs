//! `MPI_Alloc_mem`. Allocations are listed, so that freeing anything else is an error and not a crash.

use std::alloc::{self, Layout};

use rustc_hash::FxHashMap;

use crate::{Engine, Result};

const CACHE_LINE: usize = 64;
/// A shorter block gets `malloc`'s own alignment.
const SHORTEST_ALIGNED: usize = 1024;

#[derive(Default)]
pub(super) struct Allocations {
    /// It is the likeliest to be freed next.
    latest: Option<(usize, Block)>,
    earlier: FxHashMap<usize, Block>,
}

/// It has room to align the program's part by hand, since `memalign` takes three times as long as `malloc`.
struct Block {
    start: usize,
    layout: Layout,
}

impl Engine {
    #[inline]
    pub fn allocate(&mut self, size: usize, alignment: usize) -> Result<usize> {
        let shortage = || error!(NoMem, "size is {size}, and there is not that much memory");
        let natural = align_of::<libc::max_align_t>();
        let alignment = alignment.max(if size < SHORTEST_ALIGNED { natural } else { CACHE_LINE });
        let padded = size.max(natural).saturating_add(alignment - natural);
        let layout = Layout::from_size_align(padded, natural).map_err(|_| shortage())?;
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc(layout) } as usize;
        let address = (start + alignment - 1) & !(alignment - 1);
        let Allocations { latest, earlier } = &mut self.process.allocations;
        if let Some((address, block)) =
            std::mem::replace(latest, (start != 0).then_some((address, Block { start, layout })))
        {
            earlier.insert(address, block);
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
            // SAFETY: the block came from `allocate` with this layout.
            Some(Block { start, layout }) => unsafe { alloc::dealloc(start as *mut u8, layout) },
            None => {
                require!(address == 0, Base, "base is {address:#x}, which did not come from MPI_Alloc_mem");
            }
        }
        Ok(())
    }
}
