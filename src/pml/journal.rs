//! A record of what happens to requests and messages, for tools. While it is open the quickest paths are closed, so
//! those need not mention it.

use ferrule_rte::Peer;
use ferrule_sys::clock;
use ferrule_sys::lock::current_thread;

use crate::operation::Operation;
use crate::{Envelope, OperationId, Pml, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    Rendezvous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    RequestActivated,
    RequestMatchedUnexpected,
    InsertedInPosted,
    RemovedFromPosted,
    TransferBegan,
    TransferEnded,
    RequestCompleted,
    RequestCollected,
    MessageArrived(Protocol),
    MessageMatchedPosted,
    InsertedInUnexpected,
    RemovedFromUnexpected,
    Sent(Protocol),
    /// The receiver of a rendezvous read the sender's memory.
    Pulled,
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub event: Event,
    /// In [`clock::nanoseconds`].
    pub time: u64,
    /// The [`current_thread`] in which it happened.
    pub thread: usize,
    /// `None` for an event of a message alone.
    pub operation: Option<OperationId>,
    /// Whether the operation is a send.
    pub outgoing: bool,
    /// Means nothing for a receive that is not matched yet.
    pub peer: Peer,
    pub envelope: Envelope,
    pub len: usize,
}

#[derive(Default)]
pub(crate) struct Journal {
    open: bool,
    records: Vec<Record>,
}

impl Journal {
    #[inline(always)]
    pub(crate) fn is_open(&self) -> bool {
        self.open
    }

    #[inline(always)]
    pub(crate) fn note_message(&mut self, event: Event, peer: Peer, envelope: Envelope, len: usize) {
        if self.open {
            self.push(event, peer, envelope, len);
        }
    }

    #[cold]
    fn push(&mut self, event: Event, peer: Peer, envelope: Envelope, len: usize) {
        let (time, thread) = (clock::nanoseconds(), current_thread());
        self.records.push(Record { event, time, thread, operation: None, outgoing: false, peer, envelope, len });
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn note(&mut self, event: Event, id: OperationId) {
        if self.journal.open {
            self.record(event, id);
        }
    }

    #[cold]
    fn record(&mut self, event: Event, id: OperationId) {
        let Operation { outgoing, peer, envelope, len, .. } = *self.operation(id);
        let (time, thread) = (clock::nanoseconds(), current_thread());
        self.journal.records.push(Record { event, time, thread, operation: Some(id), outgoing, peer, envelope, len });
    }
}

impl Pml {
    /// Opens or closes the journal. Whoever opens it must take its records from time to time.
    pub fn keep_journal(&mut self, open: bool) {
        self.state.journal.open = open;
        self.state.links.close_quick_paths();
    }

    #[inline(always)]
    pub fn keeps_journal(&self) -> bool {
        self.state.journal.is_open()
    }

    #[inline(always)]
    pub fn has_records(&self) -> bool {
        !self.state.journal.records.is_empty()
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.state.journal.records)
    }
}
