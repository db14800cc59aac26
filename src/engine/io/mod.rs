//! MPI-IO. Every rank has the file open itself. An access is converted to the file's representation (`datarep`), placed
//! by the view (`view`, `layout`), and moved by this rank alone (`independent`) or through aggregators (`two_phase`).
//!
//! The engine holds only the table of files. Each has its own lock, so no system call runs inside [`with`].

mod access;
mod agree;
mod bus_error;
mod coverage;
mod datarep;
mod descriptor;
mod file_system;
mod folios;
mod hints;
mod independent;
mod layout;
mod locking;
mod lustre;
mod mapped;
mod memory;
mod open;
mod position;
mod settings;
mod shared_pointer;
mod two_phase;
mod view;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrule_pml::Context;
use ferrule_sys::table::Table;

pub use self::access::{Access, Direction, Position};
pub use self::datarep::{Batch, Conversion, ExtentFunction, Items, UserDatarep, register_datarep};
use self::descriptor::Descriptor;
pub(crate) use self::descriptor::failure;
use self::hints::Hints;
use self::memory::Workspace;
pub use self::open::{Amode, close, delete, open};
pub use self::position::Whence;
use self::shared_pointer::SharedPointer;
use self::view::View;
use crate::coll::Team;
use crate::comm::Scope;
use crate::group::Group;
use crate::handle::{FileHandle, Handle, Kind, SessionHandle};
use crate::request::Status;
use crate::{Result, with};

pub(crate) struct State {
    files: Table<Arc<File>>,
    datareps: BTreeMap<String, Arc<UserDatarep>>,
    /// That of the file that was last closed, which the next is likely to share with the same ranks.
    spare_page: Option<Arc<shared_pointer::Page>>,
}

impl Default for State {
    fn default() -> Self {
        Self { files: Kind::File.table(), datareps: BTreeMap::new(), spare_page: None }
    }
}

pub struct File {
    descriptor: Descriptor,
    pub amode: Amode,
    pub group: Group,
    rank: usize,
    session: SessionHandle,
    context: Context,
    shared_pointer: SharedPointer,
    current: Mutex<Current>,
}

/// What calls change. It is locked only for moments, and never while user code runs.
struct Current {
    view: Arc<View>,
    /// The individual file pointer. Like the shared one, it counts the bytes that the view shows.
    pointer: usize,
    atomic: bool,
    hints: Hints,
    /// The split collective that has begun, and its result.
    split: Option<(Access, Status)>,
    /// Counts the teams that have been made, so that each has a tag of its own.
    teams: u32,
    /// Some rank has written data for another since the last sync.
    wrote_for_others: bool,
    /// Of this rank's collective writes in pieces.
    written: mapped::Stretch,
    /// An access takes it for as long as it lasts.
    workspace: Option<Box<Workspace>>,
}

pub fn file(handle: FileHandle) -> Result<Arc<File>> {
    with(|engine| {
        let file = engine.io.files.get(handle.0).ok_or_else(|| handle.invalid())?;
        engine.require_session().map(|()| Arc::clone(file))
    })
}

impl crate::Engine {
    /// The file whose messages have this context.
    pub(crate) fn file_scope(&self, context: Context) -> Option<Scope<'_>> {
        let (_, file) = self.io.files.iter().find(|(_, file)| file.context == context)?;
        Some(Scope { name: "a file".into(), members: file.group.peers() })
    }
}

impl File {
    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn view(&self) -> Arc<View> {
        Arc::clone(&self.current().view)
    }

    fn take_workspace(&self) -> Box<Workspace> {
        self.current().workspace.take().unwrap_or_default()
    }

    /// A team for the next collective call. Every member must make the same number of them in each call.
    fn team(&self) -> Team {
        self.team_with(self.next_tags(1))
    }

    /// The first of `count` tags.
    fn next_tags(&self, count: u32) -> u32 {
        let teams = &mut self.current().teams;
        std::mem::replace(teams, teams.wrapping_add(count))
    }

    fn team_with(&self, tag: u32) -> Team {
        Team::new(self.context, (tag & i32::MAX as u32) as i32, self.rank, self.group.clone())
    }

    fn require_mode_for(&self, direction: Direction) -> Result<()> {
        let (name, has) = (self.descriptor.name(), |mode| self.amode.contains(mode));
        match direction {
            Direction::Read => {
                require!(!has(Amode::WRONLY), Access, "cannot read {name}: it was opened with MPI_MODE_WRONLY");
            }
            Direction::Write => {
                require!(!has(Amode::RDONLY), ReadOnly, "cannot write {name}: it was opened with MPI_MODE_RDONLY");
            }
        }
        Ok(())
    }

    fn require_random_access(&self) -> Result<()> {
        require!(
            !self.amode.contains(Amode::SEQUENTIAL),
            UnsupportedOperation,
            "{} was opened with MPI_MODE_SEQUENTIAL, so it can only be streamed through the shared file pointer",
            self.descriptor.name()
        );
        Ok(())
    }
}
