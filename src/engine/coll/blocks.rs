//! A buffer that holds one block for each process.

use std::ops::Range;

use ferrule_datatype::{Datatype, Predefined};

use super::Lifetime;
use super::scratch::Span;
use crate::handle::TypeHandle;
use crate::{Buffer, Result, Run, types};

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
    Borrowed(Runs),
    /// Every block is this buffer.
    Same(Buffer),
}

/// A list on the stack of a call.
struct Runs(*const [Run]);

// SAFETY: it serves only an attempt, which stays in the thread of that call.
unsafe impl Send for Runs {}
// SAFETY: as above.
unsafe impl Sync for Runs {}

impl Runs {
    #[inline(always)]
    fn get(&self, index: usize) -> Buffer {
        // SAFETY: the list outlives the attempt.
        unsafe { (*self.0)[index].into() }
    }
}

impl Blocks {
    /// `blocks` blocks like `first`, back to back.
    ///
    /// # Safety
    /// As for [`Buffer::contiguous`], for all of them.
    #[inline(always)]
    pub unsafe fn repeated(first: Run, blocks: usize) -> Self {
        let first = Span::of(&first.into()).expect("it is a run");
        // SAFETY: passed on from the caller.
        Self(Layout::Dense { all: unsafe { Span::new(first.start(), first.len() * blocks) }, len: first.len() })
    }

    /// # Safety
    /// For an attempt, the result must not outlive `runs`.
    #[inline(always)]
    pub unsafe fn of_runs(runs: &[Run], lifetime: Lifetime) -> Self {
        match lifetime {
            Lifetime::Attempt => Self(Layout::Borrowed(Runs(runs))),
            Lifetime::Operation => Self::listed(runs.iter().map(|run| (*run).into()).collect()),
        }
    }

    /// `blocks` blocks of `count` items each at `base`, which is the argument called `name`.
    ///
    /// # Safety
    /// As for [`Buffer::typed`].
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
        blocks: impl ExactSizeIterator<Item = Result<(usize, i64)>>,
        datatype: TypeHandle,
        name: &'static str,
    ) -> Result<Self> {
        let extent = match Predefined::dense_size(datatype.0) {
            Some(size) => size as i64,
            None => crate::types::committed_datatype(datatype)?.extent() as i64,
        };
        let mut list = Vec::with_capacity(blocks.len());
        for block in blocks {
            let (count, displacement) = block?;
            let offset = displacement.checked_mul(extent).or((count == 0).then_some(0));
            let offset =
                offset.ok_or_else(|| error!(Arg, "a displacement in {name} is {displacement}, beyond memory"))?;
            // SAFETY: passed on from the caller.
            list.push(unsafe { block_at(base, offset, count, datatype, name) }?);
        }
        Ok(Self::listed(list))
    }

    /// Blocks of any counts and types, at displacements in bytes. The type of an empty block is not looked at.
    ///
    /// # Safety
    /// As for [`Buffer::typed`].
    pub unsafe fn mixed(
        base: *const u8,
        blocks: impl ExactSizeIterator<Item = Result<(usize, i64, Result<TypeHandle>)>>,
        name: &'static str,
    ) -> Result<Self> {
        let mut list = Vec::with_capacity(blocks.len());
        for block in blocks {
            list.push(match block? {
                (0, ..) => Buffer::EMPTY,
                // SAFETY: passed on from the caller.
                (count, offset, datatype) => unsafe { block_at(base, offset, count, datatype?, name) }?,
            });
        }
        Ok(Self::listed(list))
    }

    #[inline(always)]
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

    #[inline(always)]
    pub fn get(&self, index: usize) -> Buffer {
        match &self.0 {
            Layout::Dense { all, len } => all.part(index * len..(index + 1) * len).buffer(),
            Layout::Listed(blocks) => blocks[index].clone(),
            Layout::Borrowed(runs) => runs.get(index),
            Layout::Same(buffer) => buffer.clone(),
            Layout::Typed { .. } => self.run(index..index + 1).expect("even blocks are adjacent"),
        }
    }

    #[inline(always)]
    pub(super) fn len_of(&self, index: usize) -> usize {
        match &self.0 {
            Layout::Dense { len, .. } => *len,
            Layout::Listed(blocks) => blocks[index].len(),
            Layout::Borrowed(runs) => runs.get(index).len(),
            Layout::Same(buffer) => buffer.len(),
            Layout::Typed { count, datatype, .. } => count * datatype.size(),
        }
    }

    /// All blocks, if they have one length and lie back to back.
    #[inline(always)]
    pub(super) fn dense(&self) -> Option<Span> {
        if let Layout::Dense { all, .. } = self.0 { Some(all) } else { None }
    }

    #[inline(always)]
    pub(super) fn is_same(&self) -> bool {
        matches!(self.0, Layout::Same(_))
    }

    /// The length of every block, if the call itself makes them equal.
    #[inline(always)]
    pub(super) fn even_len(&self) -> Option<usize> {
        match &self.0 {
            Layout::Dense { len, .. } => Some(*len),
            Layout::Typed { count, datatype, .. } => Some(count * datatype.size()),
            Layout::Listed(_) | Layout::Borrowed(_) | Layout::Same(_) => None,
        }
    }

    /// Several blocks as one buffer, if they are adjacent.
    pub(super) fn run(&self, range: Range<usize>) -> Option<Buffer> {
        match &self.0 {
            Layout::Dense { all, len } => Some(all.part(range.start * len..range.end * len).buffer()),
            Layout::Typed { base, count, datatype } => {
                let start = base.wrapping_add_signed(((range.start * count) as isize).wrapping_mul(datatype.extent()));
                // SAFETY: these items are among those that `even` was given.
                Some(unsafe { Buffer::typed(std::ptr::with_exposed_provenance(start), range.len() * count, datatype) })
            }
            Layout::Listed(blocks) => joined(&blocks[range]),
            Layout::Borrowed(_) | Layout::Same(_) => None,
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

#[inline(always)]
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
