//! Performance variables: the lengths of the two queues, and counters of traffic. The process keeps one total for each
//! counter, and a handle sums what the total gained while the handle was started.

use std::collections::BTreeSet;

use ferrule_btl::Transport;
use ferrule_pml::{Event, Protocol};

use super::{Entry, Item, State, ToolHandle, catalogue, not_a, up_to_date, within};
use crate::{Engine, Result};

/// The events that are counted, each with the two ends of its variables' names and the words for its messages.
const FLOWS: [(Event, &str, &str, &str); 5] = [
    (Event::Sent(Protocol::Eager), "eager", "sent", "sent without waiting for their receives"),
    (Event::Sent(Protocol::Rendezvous), "rendezvous", "sent", "announced by an RTS, to move once they are matched"),
    (Event::MessageArrived(Protocol::Eager), "eager", "received", "that arrived with their data"),
    (Event::MessageArrived(Protocol::Rendezvous), "rendezvous", "received", "that arrived by rendezvous"),
    (Event::Pulled, "single_copy", "received", "that arrived by rendezvous and were read from the sender's memory"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VariableClass {
    Level,
    Counter,
    Aggregate,
}

#[derive(Clone, Copy)]
enum Unit {
    Messages,
    Bytes,
}

#[derive(Clone, Copy)]
pub struct Variable(Source);

#[derive(Clone, Copy)]
enum Source {
    Posted,
    Unexpected,
    Traffic { transport: Transport, flow: usize, unit: Unit },
}

impl Variable {
    pub fn class(self) -> VariableClass {
        match self.0 {
            Source::Posted | Source::Unexpected => VariableClass::Level,
            Source::Traffic { unit: Unit::Messages, .. } => VariableClass::Counter,
            Source::Traffic { unit: Unit::Bytes, .. } => VariableClass::Aggregate,
        }
    }

    /// A level is continuous and read-only. Any other variable can be started, stopped, written and reset.
    pub fn is_level(self) -> bool {
        self.class() == VariableClass::Level
    }

    fn now(self, engine: &mut Engine) -> u64 {
        let (posted, unexpected) = engine
            .main
            .map_all(|channel| channel.pml.as_ref().map_or((0, 0), |pml| pml.queue_lengths()))
            .fold((0, 0), |sums, lengths| (sums.0 + lengths.0, sums.1 + lengths.1));
        match self.0 {
            Source::Posted => posted as u64,
            Source::Unexpected => unexpected as u64,
            Source::Traffic { transport, flow, unit } => engine.tool.totals.0[transport as usize][flow][unit as usize],
        }
    }
}

pub(super) fn variables() -> Vec<Entry<Variable>> {
    let mut variables = vec![
        Entry::new("pml_posted_queue_length", "The receives that wait for a message.", Variable(Source::Posted)),
        Entry::new(
            "pml_unexpected_queue_length",
            "The messages that wait for a receive.",
            Variable(Source::Unexpected),
        ),
    ];
    for transport in Transport::ALL {
        for (flow, (_, protocol, direction, words)) in FLOWS.into_iter().enumerate() {
            for (unit, noun, lead) in [(Unit::Messages, "messages", "The"), (Unit::Bytes, "bytes", "The bytes in the")]
            {
                variables.push(Entry::new(
                    format!("btl_{}_{protocol}_{noun}_{direction}", transport.name()),
                    format!("{lead} messages {words}, through {}. MPI's own messages count too.", transport.name()),
                    Variable(Source::Traffic { transport, flow, unit }),
                ));
            }
        }
    }
    variables
}

/// By transport, flow and unit.
#[derive(Default)]
pub(super) struct Totals([[[u64; 2]; FLOWS.len()]; Transport::ALL.len()]);

impl Totals {
    pub(super) fn count(&mut self, event: Event, len: usize, transport: impl FnOnce() -> Transport) {
        if let Some(flow) = FLOWS.iter().position(|(counted, ..)| *counted == event) {
            let [messages, bytes] = &mut self.0[transport() as usize][flow];
            (*messages, *bytes) = (*messages + 1, bytes.wrapping_add(len as u64));
        }
    }
}

/// What a handle stands for.
#[derive(Clone, Copy)]
pub(super) struct PvarHandle {
    session: ToolHandle,
    variable: Variable,
    /// The value when it was last started, stopped or written.
    kept: u64,
    /// The process's total at that time, if it runs now. A level runs always, from 0.
    since: Option<u64>,
}

impl PvarHandle {
    fn is_counting(&self) -> bool {
        self.since.is_some() && !self.variable.is_level()
    }

    /// Gives the value from before the action.
    fn apply(&mut self, action: Action, now: u64) -> u64 {
        let value = self.kept.wrapping_add(self.since.map_or(0, |since| now.wrapping_sub(since)));
        match action {
            Action::Read => {}
            Action::Start => (self.kept, self.since) = (value, Some(now)),
            Action::Stop => (self.kept, self.since) = (value, None),
            Action::Write(new) => (self.kept, self.since) = (new, self.since.and(Some(now))),
        }
        value
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    Read,
    Start,
    Stop,
    Write(u64),
}

impl State {
    fn session(&mut self, session: ToolHandle) -> Result<&mut BTreeSet<u32>> {
        match self.items.get_mut(session.0) {
            Some(Item::Session(handles)) => Ok(handles),
            _ => Err(error!(ToolInvalidSession, "{:#x} is not a session of performance variables", session.0)),
        }
    }

    fn remove_pvar(&mut self, key: u32) {
        if let Some(Item::Performance(pvar)) = self.items.remove(key) {
            self.counting -= usize::from(pvar.is_counting());
        }
    }

    fn pvar(&mut self, session: ToolHandle, handle: ToolHandle) -> Result<&mut PvarHandle> {
        self.session(session)?;
        match self.items.get_mut(handle.0) {
            Some(Item::Performance(pvar)) if pvar.session == session => Ok(pvar),
            _ => Err(not_a("the handle of a performance variable in this session", handle)),
        }
    }
}

impl Engine {
    fn act_on_pvar(&mut self, session: ToolHandle, handle: ToolHandle, action: Action) -> Result<u64> {
        let variable = self.tool.pvar(session, handle)?.variable;
        match action {
            Action::Start | Action::Stop if variable.is_level() => {
                Err(error!(ToolPvarNoStartstop, "the length of a queue is continuous"))
            }
            Action::Write(_) if variable.is_level() => {
                Err(error!(ToolPvarNoWrite, "the length of a queue is read-only"))
            }
            _ => {
                let now = variable.now(self);
                let pvar = self.tool.pvar(session, handle)?;
                let (was_counting, value, is_counting) =
                    (pvar.is_counting(), pvar.apply(action, now), pvar.is_counting());
                self.tool.counting = self.tool.counting + usize::from(is_counting) - usize::from(was_counting);
                Ok(value)
            }
        }
    }
}

pub fn create_session() -> Result<ToolHandle> {
    within(|engine| Ok(engine.tool.add(Item::Session(BTreeSet::new()))))
}

/// Frees the session's handles with it.
pub fn free_session(session: ToolHandle) -> Result<()> {
    up_to_date(|engine| {
        for key in std::mem::take(engine.tool.session(session)?) {
            engine.tool.remove_pvar(key);
        }
        engine.tool.items.remove(session.0);
        engine.refresh_journal();
        Ok(())
    })
}

pub fn allocate(session: ToolHandle, index: i32) -> Result<ToolHandle> {
    let variable = catalogue()?.variables.get(index)?.item;
    let pvar = PvarHandle { session, variable, kept: 0, since: variable.is_level().then_some(0) };
    within(|engine| {
        engine.tool.session(session)?;
        let handle = engine.tool.add(Item::Performance(pvar));
        engine.tool.session(session)?.insert(handle.0);
        Ok(handle)
    })
}

pub fn free(session: ToolHandle, handle: ToolHandle) -> Result<()> {
    up_to_date(|engine| {
        engine.tool.pvar(session, handle)?;
        engine.tool.session(session)?.remove(&handle.0);
        engine.tool.remove_pvar(handle.0);
        engine.refresh_journal();
        Ok(())
    })
}

/// Gives the value from before the action.
pub fn act(session: ToolHandle, handle: ToolHandle, action: Action) -> Result<u64> {
    up_to_date(|engine| {
        let value = engine.act_on_pvar(session, handle, action)?;
        if matches!(action, Action::Start | Action::Stop) {
            engine.refresh_journal();
        }
        Ok(value)
    })
}

/// Acts on each of the session's handles that allows it.
pub fn act_on_all(session: ToolHandle, action: Action) -> Result<()> {
    up_to_date(|engine| {
        for handle in engine.tool.session(session)?.clone().into_iter().map(ToolHandle) {
            if !engine.tool.pvar(session, handle)?.variable.is_level() {
                engine.act_on_pvar(session, handle, action)?;
            }
        }
        engine.refresh_journal();
        Ok(())
    })
}
