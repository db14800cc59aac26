//! Requests. A plain send or receive needs no object here: its handle is the PML's own key for the operation. Each
//! channel has a table for the other kinds.

mod complete;
mod generalized;
mod outcome;
mod status;

use std::any::Any;
use std::sync::Arc;

use ferrule_pml::OperationId;
use ferrule_sys::table::Table;

pub(crate) use self::complete::restart_searches;
pub use self::complete::{Mode, Quorum, RequestList, complete};
pub use self::generalized::{Generalized, complete_generalized, start_generalized};
pub use self::outcome::Outcome;
pub(crate) use self::outcome::success_of;
pub use self::status::Status;
use crate::Result;
use crate::channel::{Channel, ChannelId};
use crate::handle::{Handle, Kind, RequestHandle};
use crate::wait::Owner;

/// What a persistent request does each time it is started.
pub trait Persistent: Any + Send + Sync {
    /// Starts the operation as a nonblocking one. Runs outside the channel.
    fn start(&self) -> Result<RequestHandle>;

    /// Does that inside the channel, if it can.
    fn start_in(&self, _: &mut Channel) -> Option<Result<RequestHandle>> {
        None
    }

    /// Runs before each look at whether a run has ended.
    fn advance(&self, _: &mut Channel) {}

    /// Runs as the program frees the request.
    fn release(&self, _: &mut Channel) {}
}

impl<F: Fn() -> Result<RequestHandle> + Send + Sync + 'static> Persistent for F {
    fn start(&self) -> Result<RequestHandle> {
        self()
    }
}

enum Body {
    /// A task that is running.
    Running,
    Ended(Result<Status>),
    Generalized {
        callbacks: Arc<dyn Generalized>,
        complete: bool,
    },
    Persistent {
        operation: Arc<dyn Persistent>,
        active: Option<RequestHandle>,
    },
}

struct Request {
    body: Body,
    /// The number of the object that its errors are raised on.
    owner: u32,
    /// The program has freed it, and it goes when it ends.
    freed: bool,
}

pub(crate) struct Requests(Table<Request>);

impl Requests {
    pub(crate) fn new(channel: ChannelId) -> Self {
        Self(ferrule_pml::request_table(channel.index() as u8, Kind::Request as u8))
    }

    #[inline(always)]
    fn add(&mut self, owner: u32, body: Body) -> RequestHandle {
        RequestHandle(self.0.insert_with(|| Request { body, owner, freed: false }))
    }

    fn get(&mut self, handle: RequestHandle) -> Result<&mut Request> {
        self.0.get_mut(handle.0).filter(|request| !request.freed).ok_or_else(|| handle.invalid())
    }

    /// Where a persistent request keeps the request of its present run.
    #[inline(always)]
    fn run_of(&mut self, handle: RequestHandle) -> Option<&mut Option<RequestHandle>> {
        if let Body::Persistent { active, .. } = &mut self.0.get_mut(handle.0)?.body { Some(active) } else { None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_unfinished_generalized(&self) -> bool {
        self.0.iter().any(|(_, request)| matches!(request.body, Body::Generalized { complete: false, .. }))
    }

    pub(crate) fn owners(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|(_, request)| request.owner)
    }

    /// How many the program has yet to complete, not counting those that stand for an operation of the PML.
    pub(crate) fn count_active(&self) -> usize {
        let is_active = |request: &Request| match request.body {
            Body::Persistent { active, .. } => active == Some(RequestHandle::SENT),
            _ => !request.freed,
        };
        self.0.iter().filter(|(_, request)| is_active(request)).count()
    }

    /// The request of a task, which may have ended already.
    #[inline(always)]
    pub(crate) fn add_task(&mut self, owner: u32, outcome: Option<Result<Status>>) -> RequestHandle {
        self.add(owner, outcome.map_or(Body::Running, Body::Ended))
    }

    #[inline(always)]
    pub(crate) fn finish_task(&mut self, handle: RequestHandle, outcome: Result<Status>) {
        let request = self.0.get_mut(handle.0).expect("a running task has a request");
        request.body = Body::Ended(outcome);
        if request.freed {
            self.0.remove(handle.0);
        }
    }

    /// Lets a task run on with no one to collect it.
    pub(crate) fn forget(&mut self, handle: RequestHandle) {
        match self.0.get_mut(handle.0) {
            Some(Request { body: Body::Running, freed, .. }) => *freed = true,
            _ => drop(self.0.remove(handle.0)),
        }
    }
}

impl From<OperationId> for RequestHandle {
    #[inline(always)]
    fn from(id: OperationId) -> Self {
        Self(id.0)
    }
}

impl RequestHandle {
    #[inline(always)]
    fn operation(self) -> Option<OperationId> {
        OperationId::from_key(self.0)
    }

    #[inline(always)]
    pub(crate) fn channel(self) -> ChannelId {
        ChannelId::from_bits(ferrule_pml::channel_of_request(self.0))
    }
}

impl Channel {
    /// The PML operation that a request waits for now, if there is one.
    pub(crate) fn operation_behind(&self, handle: RequestHandle) -> Option<OperationId> {
        handle.operation().or_else(|| match self.requests.0.get(handle.0)?.body {
            Body::Persistent { active, .. } => active?.operation(),
            _ => None,
        })
    }

    /// The PML operation behind a request, if it is of that kind.
    #[inline(always)]
    fn live_operation(&self, handle: RequestHandle) -> Result<Option<OperationId>> {
        let Some(id) = handle.operation() else { return Ok(None) };
        self.pml.as_ref().and_then(|pml| pml.owner(id)).map(|_| Some(id)).ok_or_else(|| handle.invalid())
    }
}

/// A request that has already ended.
pub fn ended(owner: impl Into<Owner>, outcome: Result<Status>) -> RequestHandle {
    let Owner { number, channel } = owner.into();
    channel.with(|channel| channel.requests.add_task(number, Some(outcome)))
}

/// An inactive persistent request, whose operation must start requests in the owner's channel.
pub fn persistent(owner: Owner, operation: impl Persistent) -> RequestHandle {
    let body = Body::Persistent { operation: Arc::new(operation), active: None };
    owner.channel.with(|channel| channel.requests.add(owner.number, body))
}

impl Channel {
    /// A persistent request's operation, its owner, and whether it is active.
    #[inline(always)]
    fn persistent_parts(&self, handle: RequestHandle) -> Result<(&Arc<dyn Persistent>, u32, bool)> {
        match self.requests.0.get(handle.0) {
            Some(Request { body: Body::Persistent { operation, active }, owner, .. }) => {
                Ok((operation, *owner, active.is_some()))
            }
            other
                if other.is_some_and(|it| !it.freed)
                    || handle == RequestHandle::SENT
                    || self.live_operation(handle)?.is_some() =>
            {
                Err(error!(Request, "request is {:#x}, which is not persistent", handle.0))
            }
            _ => Err(handle.invalid()),
        }
    }
}

/// Runs `body` inside the channel of a persistent request, with its operation and whether it is active.
#[inline(always)]
pub(crate) fn with_persistent<R>(
    handle: RequestHandle,
    body: impl FnOnce(&mut Channel, &dyn Persistent, bool) -> Result<R>,
) -> Result<R> {
    handle.channel().with(
        #[inline(always)]
        |channel| {
            let (operation, owner, is_active) = channel.persistent_parts(handle)?;
            let operation = Arc::as_ptr(operation);
            // SAFETY: only `free` drops the operation, and that cannot run while we are in the channel.
            body(channel, unsafe { &*operation }, is_active).map_err(|error| error.on(owner))
        },
    )
}

#[inline]
pub fn start(handle: RequestHandle) -> Result<()> {
    let other = handle.channel().with(
        #[inline(always)]
        |channel| {
            let Some(Request { body: Body::Persistent { operation, active: active @ None }, .. }) =
                channel.requests.0.get_mut(handle.0)
            else {
                return Err(channel.refuse_start(handle));
            };
            // Most runs end as they start, and then the request is not needed again.
            *active = Some(RequestHandle::SENT);
            // SAFETY: only `free` drops the operation, and the program must not free a handle while it passes it.
            let operation = unsafe { &*Arc::as_ptr(operation) };
            match operation.start_in(channel) {
                None => Ok(Some(operation)),
                Some(Ok(RequestHandle::SENT)) => Ok(None),
                Some(started) => channel.note_start(handle, started).map(|()| None),
            }
        },
    )?;
    match other.map(Persistent::start) {
        None | Some(Ok(RequestHandle::SENT)) => Ok(()),
        Some(started) => handle.channel().with(|channel| channel.note_start(handle, started)),
    }
}

impl Channel {
    #[cold]
    fn refuse_start(&mut self, handle: RequestHandle) -> crate::Error {
        let is_active =
            |(_, owner, _)| error!(Request, "request is {:#x}, which is already active", handle.0).on(owner);
        self.persistent_parts(handle).map_or_else(|error| error, is_active)
    }

    #[inline(always)]
    fn note_start(&mut self, handle: RequestHandle, started: Result<RequestHandle>) -> Result<()> {
        let request = self.requests.get(handle)?;
        if let Body::Persistent { active, .. } = &mut request.body {
            *active = started.as_ref().ok().copied();
        }
        started.map(drop).map_err(|error| error.on(request.owner))
    }
}

/// Frees the handle. An operation that is under way runs on.
pub fn free(handle: RequestHandle) -> Result<()> {
    let body = handle.channel().with(|channel| {
        if let Some(id) = channel.live_operation(handle)? {
            channel.pml().detach(id);
        } else if handle != RequestHandle::SENT {
            let request = channel.requests.get(handle)?;
            request.freed = true;
            if !matches!(request.body, Body::Running | Body::Generalized { complete: false, .. }) {
                let body = channel.requests.0.remove(handle.0).map(|request| request.body);
                if let Some(Body::Persistent { operation, .. }) = &body {
                    operation.release(channel);
                }
                return Ok(body);
            }
        }
        Result::Ok(None)
    })?;
    match body {
        Some(Body::Generalized { callbacks, .. }) => callbacks.free(),
        Some(Body::Persistent { active: Some(inner), .. }) => free(inner),
        _ => Ok(()),
    }
}

pub fn cancel(handle: RequestHandle) -> Result<()> {
    enum Next {
        Nothing,
        Inner(RequestHandle),
        Callback(Arc<dyn Generalized>, bool),
    }
    let next = handle.channel().with(|channel| {
        if let Some(id) = channel.live_operation(handle)? {
            channel.pml().cancel(id);
            return Ok(Next::Nothing);
        }
        if handle == RequestHandle::SENT {
            return Ok(Next::Nothing);
        }
        let request = channel.requests.get(handle)?;
        match &request.body {
            // Cancelling may fail, and for work of several steps it always does.
            Body::Running | Body::Ended(_) => Ok(Next::Nothing),
            Body::Generalized { callbacks, complete } => Ok(Next::Callback(Arc::clone(callbacks), *complete)),
            Body::Persistent { active: Some(inner), .. } => Ok(Next::Inner(*inner)),
            Body::Persistent { active: None, .. } => {
                Err(error!(Request, "request is {:#x}, which has not been started", handle.0).on(request.owner))
            }
        }
    })?;
    match next {
        Next::Nothing => Ok(()),
        Next::Inner(inner) => cancel(inner),
        Next::Callback(callbacks, complete) => callbacks.cancel(complete),
    }
}
