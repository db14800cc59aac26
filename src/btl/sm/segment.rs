//! The layout of a process's shared segment: a front page with its doorbell, then one inbox for each channel of
//! each process that sends to it. A sender claims an inbox on first contact and alone writes its frames there, so what it has sent
//! outlives it. Inboxes are mapped one by one and touched lazily.

use std::io;
use std::ptr::NonNull;

use ferrule_rte::ProcessName;
use ferrule_sys::copy;
use ferrule_sys::shared::{self, Locator, SharedFile};
use memmap2::MmapRaw;

use super::call::Call;
use super::cells::{self, Row};
use super::doorbell::{Doorbell, MAX_INBOXES};
use super::ring::{Ring, RingView};

/// Written by the owner before anyone else knows the segment.
#[derive(Clone, Copy)]
#[repr(C, align(128))]
struct Shape {
    area_len: u32,
    inboxes: u32,
}

#[repr(C)]
struct FrontPage {
    shape: Shape,
    call: Call,
    doorbell: Doorbell,
}

/// Who claimed an inbox. Written before the inbox's bell first rings.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Sender {
    pub(super) name: ProcessName,
    pub(crate) locator: Locator,
}

/// The payload area follows, and then the cells, which together are half its length.
#[repr(C)]
struct InboxHead {
    sender: Sender,
    ring: Ring,
}

fn pages_for<T>() -> usize {
    size_of::<T>().next_multiple_of(shared::page_size())
}

const AREA_OFFSET: usize = copy::skewed(size_of::<InboxHead>());

impl Shape {
    fn inbox_len(self) -> usize {
        (AREA_OFFSET + self.area_len as usize / 2 * 3).next_multiple_of(shared::page_size())
    }

    fn offset(self, inbox: u32) -> u64 {
        pages_for::<FrontPage>() as u64 + u64::from(inbox) * self.inbox_len() as u64
    }
}

/// A mapping of a segment's front page.
pub(super) struct Front(MmapRaw);

impl Front {
    /// Makes this process's own segment.
    pub(super) fn create(area_len: u32) -> io::Result<(SharedFile, Self)> {
        let mut shape = Shape { area_len, inboxes: 0 };
        let room = shared::longest_file().saturating_sub(shape.offset(0)) / shape.inbox_len() as u64;
        shape.inboxes = room.min(MAX_INBOXES.into()) as u32;
        let file = SharedFile::create("ferrule", shape.offset(shape.inboxes))?;
        let front = Self::map(&file)?;
        // SAFETY: the page begins with the shape, and no other process knows the file yet.
        unsafe { front.0.as_mut_ptr().cast::<Shape>().write(shape) };
        Ok((file, front))
    }

    pub(super) fn map(file: &SharedFile) -> io::Result<Self> {
        file.map(0, size_of::<FrontPage>()).map(Self)
    }

    #[inline(always)]
    fn page(&self) -> &FrontPage {
        // SAFETY: the mapping covers a front page, in which only atomics change.
        unsafe { &*self.0.as_ptr().cast() }
    }

    #[inline(always)]
    pub(super) fn doorbell(&self) -> &Doorbell {
        &self.page().doorbell
    }

    pub(super) fn area_len(&self) -> u32 {
        self.page().shape.area_len
    }

    pub(super) fn call(&self) -> &Call {
        &self.page().call
    }

    /// Claims an inbox for `sender`, and returns it with its number.
    pub(super) fn claim(&self, file: &SharedFile, sender: Sender) -> io::Result<(u32, Inbox)> {
        let number = self.doorbell().claim();
        let inbox = self.inbox(file, number)?;
        // SAFETY: the inbox is ours alone, and its owner reads it only after the bell rings.
        unsafe { inbox.mapping.as_mut_ptr().cast::<Sender>().write(sender) };
        Ok((number, inbox))
    }

    pub(super) fn inbox(&self, file: &SharedFile, number: u32) -> io::Result<Inbox> {
        let shape = self.page().shape;
        if number >= shape.inboxes {
            let cause = if shape.inboxes < MAX_INBOXES { " under its limit on file size (ulimit -f)" } else { "" };
            return Err(io::Error::other(format!("it has room for only {} senders{cause}", shape.inboxes)));
        }
        Ok(Inbox { mapping: file.map(shape.offset(number), shape.inbox_len())?, area_len: shape.area_len })
    }
}

pub(super) struct Inbox {
    mapping: MmapRaw,
    area_len: u32,
}

impl Inbox {
    pub(super) fn sender(&self) -> Sender {
        // SAFETY: the mapping begins with the sender, who has finished writing it.
        unsafe { self.mapping.as_ptr().cast::<Sender>().read() }
    }

    /// Gives the memory of an inbox whose sender has ended back to the system.
    pub(super) fn discard(self) {
        // SAFETY: nothing reads the inbox again. If the kernel refuses, the pages only stay in use.
        let _ = unsafe { self.mapping.unchecked_advise(memmap2::UncheckedAdvice::Remove) };
    }

    /// They are good for as long as the inbox is.
    pub(super) fn cells(&self) -> Row {
        let start = self.mapping.as_mut_ptr() as usize + AREA_OFFSET + self.area_len as usize;
        Row { start, cell_len: self.area_len as usize / 2 / usize::from(cells::PER_INBOX) }
    }

    /// # Safety
    /// The inbox must outlive the view, and have no other end of the same kind.
    pub(super) unsafe fn ring(&self) -> RingView {
        let start = self.mapping.as_mut_ptr();
        // SAFETY: the head and the payload area lie within the mapping.
        unsafe {
            let ring = NonNull::new_unchecked(&raw mut (*start.cast::<InboxHead>()).ring);
            RingView::new(ring, start.add(AREA_OFFSET), self.area_len)
        }
    }
}
