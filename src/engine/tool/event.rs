//! Events: the steps in the lives of the point-to-point requests and messages of one communicator.

use std::sync::Arc;

use ferrule_pml::{Context, Event, Protocol, Record};

use super::{Entry, Item, State, ToolHandle, catalogue, delivery, not_a, up_to_date, within};
use crate::Result;
use crate::comm::Subcontext;
use crate::group::Group;
use crate::handle::CommHandle;

/// The names of the fields of an [`Instance`] that a tool can read, in order.
pub(super) const ELEMENTS: &[&str] = &["request", "bytes", "peer", "tag", "is_send"];

/// The journal's events that raise one of the tool's.
#[derive(Clone, Copy)]
pub struct Trigger(&'static [Event]);

pub(super) fn types() -> Vec<Entry<Trigger>> {
    use Event::*;
    const ARRIVED: &[Event] = &[MessageArrived(Protocol::Eager), MessageArrived(Protocol::Rendezvous)];
    let types: [(&str, &[Event], &str); _] = [
        ("request_activated", &[RequestActivated], "A send or a receive has started."),
        ("request_matched_unexpected", &[RequestMatchedUnexpected], "A receive has taken a message that came early."),
        ("request_inserted_in_posted_queue", &[InsertedInPosted], "A receive has begun to wait for a message."),
        ("request_removed_from_posted_queue", &[RemovedFromPosted], "A waiting receive was matched or cancelled."),
        ("request_transfer_began", &[TransferBegan], "The data of a rendezvous has begun to move."),
        ("request_transfer_ended", &[TransferEnded], "The data of a rendezvous has moved."),
        ("request_completed", &[RequestCompleted], "A send or a receive has ended."),
        ("request_notified", &[RequestCollected], "The result of a send or a receive has been taken."),
        ("message_arrived", ARRIVED, "The envelope of a message has arrived."),
        ("message_matched_posted", &[MessageMatchedPosted], "A message has found a receive that was waiting."),
        ("message_inserted_in_unexpected_queue", &[InsertedInUnexpected], "A message has begun to wait for a receive."),
        (
            "message_removed_from_unexpected_queue",
            &[RemovedFromUnexpected],
            "A waiting message was taken or cancelled.",
        ),
    ];
    types.into_iter().map(|(name, events, help)| Entry::new(format!("pml_{name}"), help, Trigger(events))).collect()
}

#[derive(Clone, Copy)]
pub struct Instance {
    pub nanoseconds: u64,
    /// The same for all the events of one send or receive, and 0 for those of a message alone.
    pub request: u64,
    /// The message's length, or the buffer's for a receive that is not matched yet.
    pub bytes: usize,
    /// The destination or the source. Like the tag, it is a wildcard until a receive with one is matched.
    pub peer: i32,
    pub tag: i32,
    pub is_send: bool,
}

/// What a callback promises to do without. Ours run outside the engine and one at a time, so none of it is required.
#[derive(Clone, Copy)]
pub enum Safety {
    None,
    MpiRestricted,
    ThreadSafe,
    AsyncSignalSafe,
}

/// Each callback is passed the registration, and also the instance or the number of events that were dropped.
pub type EventFunction = Arc<dyn Fn(ToolHandle, ToolHandle) + Send + Sync>;
pub type FreeFunction = Box<dyn FnOnce(ToolHandle) + Send + Sync>;
/// The last argument is the `user_data` of the callback that missed them.
pub type DroppedFunction = Arc<dyn Fn(ToolHandle, u64, usize) + Send + Sync>;

#[derive(Clone)]
pub struct Callback {
    pub function: EventFunction,
    pub user_data: usize,
}

pub(super) struct Registration {
    trigger: Trigger,
    context: Context,
    targets: Group,
    /// By [`Safety`].
    callbacks: [Option<Callback>; 4],
    pub(super) on_dropped: Option<DroppedFunction>,
    pub(super) dropped: u64,
}

impl Registration {
    /// The one with the fewest restrictions.
    pub(super) fn callback(&self) -> Option<&Callback> {
        self.callbacks.iter().flatten().next()
    }

    /// The event that `record`, which is of this context, raises here, if any.
    pub(super) fn instance(&self, record: &Record) -> Option<Instance> {
        let Record { event, time, operation, outgoing, peer, envelope, len, .. } = *record;
        if !self.trigger.0.contains(&event) {
            return None;
        }
        Some(Instance {
            nanoseconds: time,
            request: operation.map_or(0, |id| id.0.into()),
            bytes: len,
            peer: if outgoing { self.targets.rank_of(peer)? as i32 } else { envelope.source },
            tag: envelope.tag,
            is_send: outgoing,
        })
    }
}

impl State {
    pub(super) fn registration(&mut self, handle: ToolHandle) -> Result<&mut Registration> {
        match self.items.get_mut(handle.0) {
            Some(Item::Registration(registration)) => Ok(registration),
            _ => Err(not_a("the registration of an event", handle)),
        }
    }
}

/// An error in `comm` counts only once the index is known to be good.
pub fn allocate(index: i32, comm: Result<CommHandle>) -> Result<ToolHandle> {
    let trigger = catalogue()?.events.get(index)?.item;
    within(|engine| {
        let comm = engine.comm(comm?)?;
        let (context, targets) = (comm.context(Subcontext::PointToPoint), comm.targets.clone());
        let callbacks = Default::default();
        let registration = Registration { trigger, context, targets, callbacks, on_dropped: None, dropped: 0 };
        Ok(engine.tool.add(Item::Registration(registration)))
    })
}

pub fn check(handle: ToolHandle) -> Result<()> {
    within(|engine| engine.tool.registration(handle).map(drop))
}

pub fn set_callback(handle: ToolHandle, safety: Safety, callback: Option<Callback>) -> Result<()> {
    up_to_date(|engine| {
        let registration = engine.tool.registration(handle)?;
        registration.callbacks[safety as usize] = callback;
        let listener = (registration.context, handle.0);
        if registration.callback().is_some() {
            engine.tool.listeners.insert(listener);
        } else {
            engine.tool.listeners.remove(&listener);
        }
        engine.refresh_journal();
        Ok(())
    })
}

pub fn set_dropped_handler(handle: ToolHandle, handler: Option<DroppedFunction>) -> Result<()> {
    within(|engine| engine.tool.registration(handle).map(|registration| registration.on_dropped = handler))
}

/// `on_free` runs after the registration's last event: before this returns, unless a callback is running.
pub fn free(handle: ToolHandle, on_free: Option<FreeFunction>) -> Result<()> {
    up_to_date(|engine| {
        let context = engine.tool.registration(handle)?.context;
        engine.tool.listeners.remove(&(context, handle.0));
        engine.tool.retire(handle, on_free);
        engine.refresh_journal();
        Ok(())
    })?;
    delivery::run_callbacks();
    Ok(())
}

/// An instance exists only while its callback runs.
pub fn instance(handle: ToolHandle) -> Result<Instance> {
    within(|engine| match engine.tool.items.get(handle.0) {
        Some(Item::Instance(instance)) => Ok(*instance),
        _ => Err(not_a("an event whose callback is running", handle)),
    })
}
