//! The point-to-point messaging layer (PML): tagged messages between processes, matched in MPI's order.
//!
//! A short message is *eager*: it is sent at once, in one frame or a run of them, and the receiver keeps it if no
//! receive is waiting. A long or synchronous one is a *rendezvous*: only a request to send (RTS) goes out, and the data
//! moves once a receive has matched it. Nothing here blocks; the caller drives [`Pml::progress`].

mod active_message;
mod arrival;
mod awaited;
mod buffer;
mod channel;
mod contact;
mod direct;
mod failure;
mod inflow;
mod journal;
mod link;
mod matching;
mod operation;
mod pressure;
mod receive;
mod rendezvous;
mod send;
mod snapshot;
mod spares;
mod survey;
mod validate;
mod wakeups;
mod wire;

use ferrule_btl::{Router, Sleep};
use ferrule_rte::Peer;
use ferrule_sys::table::Table;

pub use buffer::{Buffer, Run};
pub use channel::{CHANNELS, OPERATION_KIND, channel_of_request, request_table};
pub use failure::{ANYONE, RevokedTags};
pub use journal::{Event, Protocol, Record};
pub use matching::{ANY_SOURCE, ANY_TAG, Context, Envelope, SUBCONTEXTS};
pub use operation::{Completion, Ending, OperationId};
pub use receive::Message;
pub use send::SendOptions;
pub use snapshot::Snapshot;
pub use wakeups::{Topic, Watcher};

use self::active_message::ActiveMessages;
use self::awaited::Awaited;
use self::failure::Failures;
use self::journal::Journal;
use self::link::Links;
use self::matching::{BySubcontext, Posted, Unexpected};
use self::operation::Operation;
use self::pressure::Pressure;
use self::rendezvous::Transfers;
use self::spares::Spares;
use self::wakeups::Wakeups;

pub struct Pml {
    pub router: Router,
    state: State,
}

/// Everything but the transports, so that it can take frames while they are being polled.
struct State {
    operations: Table<Operation>,
    posted: BySubcontext<Posted<OperationId>>,
    unexpected: BySubcontext<Unexpected<Message>>,
    /// How many more receives may go straight to a ring before one leaves that to a round of progress.
    shortcuts_left: u32,
    links: Links,
    pressure: Pressure,
    spares: Spares,
    transfers: Transfers,
    awaited: Awaited,
    journal: Journal,
    activity: u64,
    failures: Failures,
    active_messages: ActiveMessages,
    wakeups: Wakeups,
}

impl State {
    fn count_posted(&self) -> usize {
        self.posted.queues().map(Posted::len).sum()
    }

    fn unexpected_messages(&self) -> impl Iterator<Item = &Message> {
        self.unexpected.queues().flat_map(Unexpected::iter)
    }

    fn new(channel: u8) -> Self {
        Self {
            operations: request_table(channel, OPERATION_KIND),
            posted: BySubcontext::default(),
            unexpected: BySubcontext::default(),
            shortcuts_left: 0,
            links: Links::default(),
            pressure: Pressure::default(),
            spares: Spares::default(),
            transfers: Transfers::default(),
            awaited: Awaited::default(),
            journal: Journal::default(),
            activity: 0,
            failures: Failures::default(),
            active_messages: ActiveMessages::default(),
            wakeups: Wakeups::default(),
        }
    }
}

impl Pml {
    pub fn new(router: Router) -> Self {
        Self { state: State::new(router.channel()), router }
    }

    /// Makes the PML of another channel.
    pub fn open_channel(&self, channel: u8) -> Self {
        let mut pml = Self::new(self.router.open_channel(channel));
        pml.keep_journal(self.state.journal.is_open());
        pml
    }

    /// Takes what has arrived and sends what is queued. Says whether anything moved.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        let mut moved = self.router.poll(&mut self.state);
        if !self.state.transfers.is_idle() {
            moved |= self.advance_transfers();
        }
        if !self.state.links.backlog.is_empty() {
            moved |= self.flush();
        }
        if moved {
            self.notify_waiters();
        }
        moved
    }

    /// A count that changes whenever something happens that a waiting thread or task may care about.
    #[inline(always)]
    pub fn activity(&self) -> u64 {
        self.state.activity
    }

    /// Records such an event, and wakes the threads that sleep.
    #[inline(always)]
    pub fn notify_waiters(&mut self) {
        self.state.activity += 1;
        self.router.wake_sleepers();
    }

    /// Whether frames wait for room.
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.state.links.backlog.is_empty()
    }

    /// See [`Router::prepare_sleep`]. `None` means that there will be work soon whether or not a frame comes.
    pub fn prepare_sleep(&mut self) -> Option<Sleep> {
        self.wake_awaited();
        (self.state.transfers.is_idle() && !self.is_draining())
            .then(|| self.router.prepare_sleep(self.state.links.backlog.iter().copied()))
    }

    /// Whether every frame has been handed to a transport, and no matched message is half received.
    pub fn is_drained(&self) -> bool {
        self.state.links.backlog.is_empty()
            && self.router.is_drained()
            && !self.state.operations.iter().any(|(_, operation)| operation.is_receiving())
    }

    /// Whether any send with one of `contexts` is unfinished.
    pub fn is_sending(&self, contexts: impl Fn(Context) -> bool) -> bool {
        self.state
            .operations
            .iter()
            .any(|(_, operation)| operation.is_sending() && contexts(operation.envelope.context))
    }

    /// The lengths of the queues of posted receives and of unexpected messages.
    pub fn queue_lengths(&self) -> (usize, usize) {
        (self.state.count_posted(), self.state.unexpected.queues().map(Unexpected::len).sum())
    }

    pub fn me(&self) -> Peer {
        self.router.runtime.me()
    }
}
