//! Partitioned communication.
//!
//! When it is made, a send allocates a context and tells its receiver; sends and receives pair up by the order of these
//! messages. From then on each run of neighbouring partitions is an ordinary message in that context, tagged with the
//! number of its first.

mod receive;
mod send;

use bytemuck::{Pod, Zeroable};
use ferrule_datatype::Datatype;
use ferrule_pml::{Context, Envelope};

pub use self::receive::{arrived, receive_init};
pub use self::send::{ready, send_init};
use crate::{Buffer, Result};

/// A buffer of `partitions` equal parts, each of `count` items.
pub struct Partitions {
    address: usize,
    partitions: usize,
    count: usize,
    datatype: Datatype,
    part_len: usize,
    /// The first byte, if all the data lies in one run.
    start: Option<usize>,
}

impl Partitions {
    /// # Safety
    /// As for [`Buffer::typed`], whenever the request is active.
    pub unsafe fn new(address: *const u8, partitions: usize, count: usize, datatype: Datatype) -> Result<Self> {
        crate::types::check_extent(address, partitions.saturating_mul(count), &datatype, "buf")?;
        let part_len = count * datatype.size();
        let mut data = Self { address: address as usize, partitions, count, datatype, part_len, start: None };
        data.start = data.whole().start().map(|start| start as usize);
        Ok(data)
    }

    /// The partitions from `first` on and before `end`.
    #[inline(always)]
    fn run(&self, first: usize, end: usize) -> Buffer {
        let Some(start) = self.start else { return self.typed_run(first, end) };
        // SAFETY: `new` vouches for all the items.
        unsafe { Buffer::contiguous((start + first * self.part_len) as *const u8, (end - first) * self.part_len) }
    }

    fn typed_run(&self, first: usize, end: usize) -> Buffer {
        let address = self.address.wrapping_add_signed((first * self.count) as isize * self.datatype.extent());
        // SAFETY: `new` vouches for all the items.
        unsafe { Buffer::typed(address as *const u8, (end - first) * self.count, &self.datatype) }
    }

    fn whole(&self) -> Buffer {
        self.run(0, self.partitions)
    }

    #[inline(always)]
    fn check(&self, partition: i32) -> Result<usize> {
        let index = usize::try_from(partition).ok().filter(|index| *index < self.partitions);
        index.ok_or_else(|| self.refuse(partition))
    }

    #[cold]
    fn refuse(&self, partition: i32) -> crate::Error {
        error!(Arg, "partition is {partition}, but the request has {} partitions", self.partitions)
    }
}

/// What a sender tells its receiver.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    context: u64,
    partitions: usize,
    part_len: usize,
}

impl Terms {
    fn envelope(&self, tag: i32) -> Envelope {
        Envelope { context: Context(self.context), source: 0, tag }
    }

    fn len(&self) -> usize {
        self.partitions * self.part_len
    }
}
