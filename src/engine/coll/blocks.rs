//! A buffer that holds one block for each process.

use std::ops::Range;

use ferrule_datatype::{Datatype, Predefined};

use super::scratch::Span;
use crate::handle::TypeHandle;
use crate::{Buffer, Result, types};

pub struct Blocks(Layout);

enum Layout {
    /// Blocks of `len` bytes, back to back.
    Dense {
        all: Span,
        len: usize,
    },
    /// Blocks of `count` items, one after the other.
    Typed {
        base: usize,
        count: usize,
        datatype: Datatype,
    },
    Listed(Vec<Buffer>),
    /// Every block is this buffer.
    Same(Buffer),
}

impl Blocks {
    /// `blocks` blocks of `count` items each at `base`, which is the argument called `name`.
    ///
    /// # Safety
    /// As for [`Buffer::typed`].
    #[inline]
    pub unsafe fn even(
        base: *const u8,
        count: usize,
        datatype: TypeHandle,
        blocks: usize,
        name: &'static str,
    ) -> Result<Self> {
        let items = count.checked_mul(blocks);
        let items =
            items.ok_or_else(|| error!(Count, "{blocks} blocks of {count} items are more than memory can hold"))?;
        // SAFETY: passed on from the caller.
        let all = unsafe { types::buffer(base, items, datatype, name) }?;
        Ok(Self(match Span::of(&all) {
            Some(all) => Layout::Dense { all, len: all.len() / blocks.max(1) },
            None => {
                let datatype = crate::types::datatype(datatype)?;
                Layout::Typed { base: base.expose_provenance(), count, datatype }
            }
        }))
    }

    /// Blocks of any counts, at displacements that are counted in extents.
    ///
    /// # Safety
    /// As for [`Buffer::typed`].
    pub unsafe fn varying(
        base: *const u8,
        counts: &[usize],
        displacements: &[i64],
        datatype: TypeHandle,
        name: &'static str,
    ) -> Result<Self> {
        let extent = match Predefined::dense_size(datatype.0) {
            Some(size) => size as i64,
            None => crate::types::committed_datatype(datatype)?.extent() as i64,
        };
        let block = |(&count, &displacement): (&usize, &i64)| {
            let offset = displacement.checked_mul(extent).or((count == 0).then_some(0));
            let offset =
                offset.ok_or_else(|| error!(Arg, "a displacement in {name} is {displacement}, beyond memory"))?;
            // SAFETY: passed on from the caller.
            unsafe { block_at(base, offset, count, datatype, name) }
        };
        counts.iter().zip(displacements).map(block).collect::<Result<_>>().map(Self::listed)
    }

    /// Blocks of any counts and types, at displacements in bytes. The type of an empty block is not looked at.
    ///
    /// # Safety
    /// As for [`Buffer::typed`].
    pub unsafe fn mixed(
        base: *const u8,
        counts: &[usize],
        offsets: &[i64],
        datatypes: Vec<Result<TypeHandle>>,
        name: &'static str,
    ) -> Result<Self> {
        let block = |((&count, &offset), datatype): ((&usize, &i64), Result<TypeHandle>)| match count {
            0 => Ok(Buffer::EMPTY),
            // SAFETY: passed on from the caller.
            _ => unsafe { block_at(base, offset, count, datatype?, name) },
        };
        counts.iter().zip(offsets).zip(datatypes).map(block).collect::<Result<_>>().map(Self::listed)
    }

    pub fn same(buffer: Buffer) -> Self {
        Self(Layout::Same(buffer))
    }

    pub(super) fn listed(blocks: Vec<Buffer>) -> Self {
        Self(Layout::Listed(blocks))
    }

    /// Blocks of these lengths, back to back.
    pub(super) fn cut(all: Span, lens: impl Iterator<Item = usize>) -> Self {
        let mut end = 0;
        let block = |len| {
            end += len;
            all.part(end - len..end).buffer()
        };
        Self::listed(lens.map(block).collect())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Buffer {
        match &self.0 {
            Layout::Listed(blocks) => blocks[index].clone(),
            Layout::Same(buffer) => buffer.clone(),
            _ => self.run(index..index + 1).expect("even blocks are adjacent"),
        }
    }

    #[inline]
    pub(super) fn len_of(&self, index: usize) -> usize {
        self.even_len().unwrap_or_else(|| self.get(index).len())
    }

    /// The length of every block, if the call itself makes them equal.
    #[inline]
    pub(super) fn even_len(&self) -> Option<usize> {
        match &self.0 {
            Layout::Dense { len, .. } => Some(*len),
            Layout::Typed { count, datatype, .. } => Some(count * datatype.size()),
            Layout::Listed(_) | Layout::Same(_) => None,
        }
    }

    /// Several blocks as one buffer, if they are adjacent.
    #[inline]
    pub(super) fn run(&self, range: Range<usize>) -> Option<Buffer> {
        match &self.0 {
            Layout::Dense { all, len } => Some(all.part(range.start * len..range.end * len).buffer()),
            Layout::Typed { base, count, datatype } => {
                let start = base.wrapping_add_signed(((range.start * count) as isize).wrapping_mul(datatype.extent()));
                // SAFETY: these items are among those that `even` was given.
                Some(unsafe { Buffer::typed(std::ptr::with_exposed_provenance(start), range.len() * count, datatype) })
            }
            Layout::Listed(blocks) => joined(&blocks[range]),
            Layout::Same(_) => None,
        }
    }
}

fn joined(blocks: &[Buffer]) -> Option<Buffer> {
    let mut filled = blocks.iter().filter(|block| !block.is_empty());
    let Some(first) = filled.next() else { return Some(Buffer::EMPTY) };
    let start = first.start()?;
    let len = filled
        .try_fold(first.len(), |len, block| (block.start()? == start.wrapping_add(len)).then(|| len + block.len()))?;
    // SAFETY: the blocks cover exactly these bytes.
    Some(unsafe { Buffer::contiguous(start, len) })
}

unsafe fn block_at(
    base: *const u8,
    offset: i64,
    count: usize,
    datatype: TypeHandle,
    name: &'static str,
) -> Result<Buffer> {
    const FIRST_PAGE: u64 = 4096;
    // SAFETY: passed on from the caller. A small offset from a null base is judged as the null pointer that it is.
    unsafe {
        if base.is_null() && offset.unsigned_abs() < FIRST_PAGE {
            types::buffer(base, count, datatype, name)?;
        }
        types::buffer(base.wrapping_offset(offset as isize), count, datatype, name)
    }
}

/// Refuses a send and a receive buffer that certainly overlap.
#[inline(always)]
pub fn refuse_alias(send: &Buffer, receive: &Buffer) -> Result<()> {
    let apart = send.first_address() != receive.first_address() || send.is_empty() || receive.is_empty();
    require!(apart, Buffer, "sendbuf and recvbuf are the same memory, which needs MPI_IN_PLACE");
    Ok(())
}
