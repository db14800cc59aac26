//! The tool interface, MPI_T, which works before and after the rest of MPI. Counters and events come from the PML's
//! journal, which is open only while one of them is in use.

mod catalogue;
pub mod control;
mod delivery;
pub mod event;
pub mod performance;

use std::collections::BTreeSet;

use ferrule_pml::Context;
use ferrule_sys::table::Table;

pub use self::catalogue::{Catalogue, Category, Entry, List, catalogue};
pub(crate) use self::delivery::deliver_events;
use crate::handle::Kind;
use crate::{Engine, Result, process, with};

/// Any handle of this interface. They share one table, so one kind is never taken for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolHandle(pub u32);

impl ToolHandle {
    pub const NULL: Self = Self(0);
}

enum Item {
    Control(control::Access),
    /// With the keys of its handles.
    Session(BTreeSet<u32>),
    Performance(performance::PvarHandle),
    Registration(event::Registration),
    Instance(event::Instance),
}

pub(crate) struct State {
    /// Calls of `MPI_T_init_thread` that no `MPI_T_finalize` has matched.
    users: usize,
    /// Whether the first of all those calls came before MPI started, when every tunable could still be set.
    came_early: Option<bool>,
    items: Table<Item>,
    /// How many handles of counters are started.
    counting: usize,
    /// The contexts and keys of the registrations that have a callback.
    listeners: BTreeSet<(Context, u32)>,
    totals: performance::Totals,
    delivery: delivery::Queue,
}

impl Default for State {
    fn default() -> Self {
        let (listeners, totals, delivery) = Default::default();
        Self { users: 0, came_early: None, items: Kind::Tool.table(), counting: 0, listeners, totals, delivery }
    }
}

impl State {
    fn add(&mut self, item: Item) -> ToolHandle {
        ToolHandle(self.items.insert(item))
    }

    fn remove_all(&mut self) {
        for key in self.items.iter().map(|(key, _)| key).collect::<Vec<_>>() {
            self.items.remove(key);
        }
        self.counting = 0;
        self.listeners.clear();
    }
}

#[cold]
fn not_a(noun: &str, handle: ToolHandle) -> crate::Error {
    error!(ToolInvalidHandle, "{:#x} is not {noun}", handle.0)
}

/// [`with`], for a call that needs the interface to be initialized.
fn within<R>(body: impl FnOnce(&mut Engine) -> Result<R>) -> Result<R> {
    with(|engine| {
        require!(engine.tool.users > 0, ToolNotInitialized, "called before MPI_T_init_thread or after MPI_T_finalize");
        body(engine)
    })
}

/// [`within`], for a call that reads or changes what the journal feeds: all that has happened so far counts first.
fn up_to_date<R>(body: impl FnOnce(&mut Engine) -> Result<R>) -> Result<R> {
    deliver_events();
    within(|engine| {
        engine.absorb_records();
        body(engine)
    })
}

pub fn init() -> Result<()> {
    if let Err(bad) = process::read_environment() {
        // The code alone would not say which variable is wrong.
        process::warn(&format!("MPI_T_init_thread: {bad}"));
        return Err(error!(ToolCannotInit, "{bad}"));
    }
    with(|engine| {
        engine.tool.users += 1;
        engine.tool.came_early.get_or_insert(engine.main.pml.is_none());
    });
    Ok(())
}

/// The last call frees every handle.
pub fn finalize() -> Result<()> {
    up_to_date(|engine| {
        engine.tool.users -= 1;
        if engine.tool.users == 0 {
            engine.tool.remove_all();
            engine.refresh_journal();
        }
        Ok(())
    })
}
