//! The origin's side of the message path. It keeps the transfers to each target in a queue, which any thread may drain.
//! The server takes one origin's requests in order, so any reply confirms all that went before.

use std::collections::VecDeque;
use std::future::{Future, poll_fn};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use super::job::Job;
use super::server::STOP_TAG;
use super::wire::{Ask, Request};
use super::{MessageKind, Window, hold, regions};
use crate::comm::Scope;
use crate::p2p::Transfer;
use crate::wait::Waiter;
use crate::{Buffer, Error, Result, wait, with};

/// A longer operand travels by itself, straight from the program's memory.
const LONGEST_ENCLOSED: usize = 4096;
/// An origin that gets this many transfers ahead of a target waits for it.
const MOST_PENDING: usize = 1024;

struct Pending {
    transfer: Transfer,
    /// The length of a good reply.
    expected: Option<usize>,
    /// The memory that the transfer uses, if it is ours. It is dropped after the transfer.
    _bytes: Vec<u8>,
}

/// Positions count the transfers that have ever been queued.
#[derive(Default)]
struct Queue {
    pending: VecDeque<Pending>,
    /// The position of the first pending transfer.
    drained: usize,
    /// The position after the last job that no reply will confirm, and after the last reply that was asked for.
    written: usize,
    asked: usize,
    /// The first failure that has not been reported.
    failure: Option<Error>,
}

#[derive(Default)]
pub(super) struct Link(Mutex<Queue>);

impl Queue {
    fn end(&self) -> usize {
        self.drained + self.pending.len()
    }

    fn push(&mut self, transfer: Transfer, expected: Option<usize>, bytes: Vec<u8>) {
        self.pending.push_back(Pending { transfer, expected, _bytes: bytes });
    }

    /// Forgets the transfers at the front that have ended, and returns the position of the first that has not.
    fn drain(&mut self, rank: usize) -> usize {
        while let Some(front) = self.pending.front_mut() {
            let failure = match front.transfer.outcome() {
                None => break,
                Some(Ok(status)) => {
                    front.expected.filter(|&len| len != status.bytes).map(|_| regions::unattached(rank))
                }
                Some(Err(error)) => Some(error),
            };
            self.failure = self.failure.take().or(failure);
            self.pending.pop_front();
            self.drained += 1;
        }
        self.drained
    }
}

impl Window {
    fn new_tag(&self) -> i32 {
        (self.next_tag.fetch_add(1, Relaxed) % STOP_TAG as u32) as i32
    }

    fn send_request(&self, queue: &mut Queue, rank: usize, tag: i32, bytes: Vec<u8>) {
        // SAFETY: the queue keeps the bytes for as long as the transfer.
        let buffer = unsafe { Buffer::contiguous(bytes.as_ptr(), bytes.len()) };
        queue.push(self.team(MessageKind::Request, tag).send(rank, buffer), None, bytes);
    }

    /// Sends a request whose reply [`Window::settle`] will wait for.
    pub(super) fn ask(&self, rank: usize, ask: Ask) {
        let tag = if matches!(ask, Ask::Stop) { STOP_TAG } else { self.new_tag() };
        let (mut queue, mut refusal) = (hold(&self.links[rank].0), vec![0]);
        // SAFETY: as in `send_request`.
        let buffer = unsafe { Buffer::contiguous(refusal.as_mut_ptr(), refusal.len()) };
        queue.push(self.team(MessageKind::Reply, tag).receive(rank, buffer), Some(0), refusal);
        self.send_request(&mut queue, rank, tag, ask.encode());
        queue.asked = queue.end();
    }

    pub(super) fn send(&self, rank: usize, job: Job) -> Result<()> {
        let (tag, encloses) = (self.new_tag(), job.operand.len() <= LONGEST_ENCLOSED);
        let request = Request::encode_job(&job, encloses);
        let mut queue = hold(&self.links[rank].0);
        if let Some(result) = job.result.clone() {
            queue.push(self.team(MessageKind::Reply, tag).receive(rank, result), Some(job.len()), Vec::new());
        }
        self.send_request(&mut queue, rank, tag, request);
        if !encloses {
            queue.push(self.team(MessageKind::Operand, tag).send(rank, job.operand), None, Vec::new());
        }
        if job.result.is_none() {
            queue.written = queue.end();
        }
        queue.drain(rank);
        let is_far_ahead = queue.pending.len() > MOST_PENDING;
        drop(queue);
        if is_far_ahead { self.settle(rank) } else { Ok(()) }
    }

    /// Ends when all that has been sent to `rank` so far is complete at this end.
    pub(super) fn settled(&self, rank: usize) -> impl Future<Output = Result<()>> {
        let link = &self.links[rank].0;
        let end = hold(link).end();
        poll_fn(move |context| {
            let mut queue = hold(link);
            while let Some(count @ 1..) = end.checked_sub(queue.drain(rank)) {
                // The last to have started is the likeliest to end last.
                if queue.pending.range(..count).rev().any(|pending| pending.transfer.holds_up(Waiter::of(context))) {
                    with(|engine| engine.pml().await_answer(self.group.peers()[rank]));
                    return Poll::Pending;
                }
            }
            Poll::Ready(queue.failure.take().map_or(Ok(()), Err))
        })
    }

    pub(super) fn settle(&self, rank: usize) -> Result<()> {
        wait::block_on(self.settled(rank))
    }

    /// Settles every rank, also after one has failed.
    pub(super) fn settle_all(&self, ranks: impl Iterator<Item = usize>) -> Result<()> {
        ranks.map(|rank| self.settle(rank)).reduce(Result::and).unwrap_or(Ok(()))
    }

    /// Waits until all that has been sent to `ranks` is complete at both ends.
    pub(super) fn confirm(&self, ranks: impl Iterator<Item = usize> + Clone) -> Result<()> {
        let is_unconfirmed = |&rank: &usize| {
            let queue = hold(&self.links[rank].0);
            queue.written > queue.asked
        };
        ranks.clone().filter(is_unconfirmed).for_each(|rank| self.ask(rank, Ask::Flush));
        self.settle_all(ranks)
    }
}

impl crate::Engine {
    /// The window whose messages have this context.
    pub(crate) fn window_scope(&self, context: ferrule_pml::Context) -> Option<Scope<'_>> {
        let owns = |window: &Window| (window.context..=window.context(MessageKind::Completed)).contains(&context);
        let (key, entry) = self.osc.windows.iter().find(|(_, entry)| owns(&entry.window))?;
        let name = self.label(crate::handle::WinHandle(key), "an unnamed window");
        Some(Scope { name, members: entry.window.group.peers() })
    }
}
