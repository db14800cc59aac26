//! A record of what happens to requests and messages, for tools. While it is open the quickest paths are closed, so
//! those need not mention it.

use std::time::Instant;

use ferrule_rte::Peer;

use crate::{Envelope, OperationId, Pml, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    Rendezvous,
    /// A rendezvous whose receiver read the sender's memory.
    SingleCopy,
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
    MessageArrived,
    MessageMatchedPosted,
    InsertedInUnexpected,
    RemovedFromUnexpected,
    Sent(Protocol),
    Received(Protocol),
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub event: Event,
    pub time: Instant,
    /// `None` for an event of a message alone.
    pub operation: Option<OperationId>,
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
            self.push(event, None, peer, envelope, len);
        }
    }

    #[cold]
    fn push(&mut self, event: Event, operation: Option<OperationId>, peer: Peer, envelope: Envelope, len: usize) {
        self.records.push(Record { event, time: Instant::now(), operation, peer, envelope, len });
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
        let operation = self.operation(id);
        let (peer, envelope, len) = (operation.peer, operation.envelope, operation.len);
        self.journal.push(event, Some(id), peer, envelope, len);
    }
}

impl Pml {
    /// Opens or closes the journal. Whoever opens it must take its records from time to time.
    pub fn keep_journal(&mut self, open: bool) {
        self.state.journal.open = open;
        self.state.links.close_quick_paths();
    }

    #[inline(always)]
    pub fn has_records(&self) -> bool {
        !self.state.journal.records.is_empty()
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.state.journal.records)
    }
}
