//! Partitioned communication.
//!
//! When it is made, a send allocates a context and tells its receiver; sends and receives pair up by the order of these
//! messages. From then on each run of neighbouring partitions is an ordinary message in that context, tagged with the
//! number of its first.

mod receive;
mod send;

use std::future::poll_fn;
use std::task::Poll;

use bytemuck::{Pod, Zeroable};
use ferrule_datatype::Datatype;
use ferrule_pml::{Context, Envelope, OperationId, Topic};

pub use self::receive::{arrived, receive_init};
pub use self::send::{ready, send_init};
use crate::channel::Channel;
use crate::comm::Subcontext;
use crate::wait::{Owner, Waiter};
use crate::{Buffer, Result, with};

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
        index.ok_or_else(|| error!(Arg, "partition is {partition}, but the request has {} partitions", self.partitions))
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

/// A context of the owner's channel, which is a request's alone.
fn allocate_context(owner: Owner) -> Context {
    let first = with(|engine| engine.allocate_context()).on_channel(owner.channel.index() as u8);
    Context(first.0 + Subcontext::Partitioned as u64)
}

type Awaited = [Option<OperationId>; 2];

/// Waits until `check` gives a value in place of the operations that it waits for. It also runs when `topic` is
/// announced, and after each revocation, which the partitions' context must inherit.
fn when<T>(
    owner: Owner,
    topic: Topic,
    mut check: impl FnMut(&mut Channel) -> std::result::Result<T, Awaited>,
) -> impl Future<Output = T> {
    poll_fn(move |context| {
        owner.channel.with(|channel| match check(channel) {
            Ok(value) => {
                channel.pml().forget_topic(topic);
                Poll::Ready(value)
            }
            Err(operations) => {
                Waiter::of(context).await_topic(channel, topic);
                operations.into_iter().flatten().for_each(|id| Waiter::of(context).await_operation(channel, id));
                Poll::Pending
            }
        })
    })
}
