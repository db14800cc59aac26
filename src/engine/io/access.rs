//! Every read and write: one path, whatever the direction, the position, the collectivity and the way it completes.
//!
//! A rank whose own arguments are wrong still takes part in a collective access, with no data, and all ranks then fail.

use std::sync::Arc;

use super::datarep::{Items, Represented};
use super::layout::Layout;
use super::view::View;
use super::{File, agree, file, independent, two_phase};
use crate::coll::{Team, share};
use crate::handle::{FileHandle, RequestHandle};
use crate::request::{self, Status};
use crate::{Buffer, Result, wait};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy)]
pub enum Position {
    /// An explicit offset, in etypes.
    At(i64),
    Individual,
    /// In a collective access, the ranks take their turns in order.
    Shared,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub direction: Direction,
    pub position: Position,
    pub collective: bool,
}

/// An access that has been checked, and has moved its file pointer.
struct Prepared {
    view: Arc<View>,
    /// The position in the view. An ordered access learns it later.
    start: usize,
    data: Represented,
}

impl Prepared {
    fn finish(self, direction: Direction, moved: usize) -> Result<Status> {
        Ok(Status { bytes: self.data.finish(direction, moved)?, ..Status::EMPTY })
    }
}

impl Access {
    pub fn blocking(self, handle: FileHandle, items: Items) -> Result<Status> {
        let file = file(handle)?;
        let prepared = self.prepare(&file, items);
        if self.collective { wait::block_on(self.together(file, prepared)) } else { self.alone(&file, prepared?) }
    }

    /// An independent access needs no other rank, and is made at once.
    pub fn nonblocking(self, handle: FileHandle, items: Items) -> Result<RequestHandle> {
        let file = file(handle)?;
        let prepared = self.prepare(&file, items);
        if !self.collective {
            return Ok(request::ended(handle.0, self.alone(&file, prepared?)));
        }
        let refusal = prepared.as_ref().err().cloned();
        let request = wait::start(handle.0, self.together(file, prepared));
        refusal.map_or(Ok(request), |error| request::free(request).and(Err(error)))
    }

    /// The first half of a split collective, which does all the work.
    pub fn begin(self, handle: FileHandle, items: Items) -> Result<()> {
        let file = file(handle)?;
        if let Some((active, _)) = file.current().split {
            return Err(error!(
                Io,
                "{}_begin is still active on the file, which allows one at a time",
                active.split_name()
            ));
        }
        let status = self.blocking(handle, items)?;
        file.current().split = Some((self, status));
        Ok(())
    }

    /// The second half. An explicit offset plays no part.
    pub fn end(self, handle: FileHandle) -> Result<Status> {
        let (file, name) = (file(handle)?, self.split_name());
        let ended = file.current().split.take_if(|(active, _)| active.split_name() == name);
        ended.map(|(_, status)| status).ok_or_else(|| error!(Io, "{name}_begin has not been called on the file"))
    }

    fn split_name(self) -> String {
        let verb = if self.direction == Direction::Read { "read" } else { "write" };
        match self.position {
            Position::At(_) => format!("MPI_File_{verb}_at_all"),
            Position::Individual => format!("MPI_File_{verb}_all"),
            Position::Shared => format!("MPI_File_{verb}_ordered"),
        }
    }

    fn prepare(self, file: &File, items: Items) -> Result<Prepared> {
        file.require_mode_for(self.direction)?;
        if !matches!(self.position, Position::Shared) {
            file.require_random_access()?;
        }
        let view = file.view();
        let data = view.datarep.represent(items, self.direction)?;
        let (len, unit) = (data.buffer.len(), view.unit);
        require!(len.is_multiple_of(unit), Io, "the data has {len} bytes, but must be whole etypes, which have {unit}");
        let has_no_place = len > 0 && view.is_empty() && self.direction == Direction::Write;
        require!(!has_no_place, Io, "the data has {len} bytes, but the view's filetype is empty");

        let advance = |start| advance(&view, start, len);
        let start = match self.position {
            Position::At(offset) => view.position(0, offset).and_then(|start| advance(start).and(Ok(start)))?,
            Position::Individual => {
                let pointer = &mut file.current().pointer;
                std::mem::replace(pointer, advance(*pointer)?)
            }
            Position::Shared if self.collective => 0,
            Position::Shared => file.shared_pointer.for_any_rank()?.update(advance)?,
        };
        Ok(Prepared { view, start, data })
    }

    fn alone(self, file: &File, prepared: Prepared) -> Result<Status> {
        let layout = prepared.view.layout(prepared.start, prepared.data.buffer.len())?;
        let moved = independent::transfer(file, self.direction, &layout, prepared.data.buffer.clone())?;
        prepared.finish(self.direction, moved)
    }

    fn together(self, file: Arc<File>, mut prepared: Result<Prepared>) -> impl Future<Output = Result<Status>> + Send {
        let teams = [file.team(), file.team()];
        async move {
            let len = prepared.as_ref().map_or(0, |prepared| prepared.data.buffer.len());
            if let Position::Shared = self.position {
                let turn = take_turn(&file, &teams[0], len).await;
                prepared = prepared.and_then(|prepared| Ok(Prepared { start: turn?, ..prepared }));
            }
            let placed = prepared.and_then(|prepared| Ok((prepared.view.layout(prepared.start, len)?, prepared)));
            let nothing = Layout::default();
            let (layout, data) = match &placed {
                Ok((layout, prepared)) => (layout, prepared.data.buffer.clone()),
                Err(_) => (&nothing, Buffer::EMPTY),
            };
            let moved = two_phase::transfer(&file, self.direction, &teams, layout, data).await;
            agree::on_outcome(&teams[0], placed.and_then(|(_, prepared)| prepared.finish(self.direction, moved?))).await
        }
    }
}

/// The position after `len` bytes at `start`.
fn advance(view: &View, start: usize, len: usize) -> Result<usize> {
    view.check_reach(start, len).map(|()| if view.is_empty() { start } else { start + len })
}

/// Moves the shared pointer past the data of all ranks, and gives the position of this rank's `len` bytes.
async fn take_turn(file: &File, team: &Team, len: usize) -> Result<usize> {
    let lens = share::allgather(team, len).await?;
    let before = |rank: usize| lens[..rank].iter().copied().fold(0, usize::saturating_add);
    let view = file.view();
    let start =
        agree::through_leader(team, || file.shared_pointer.update(|start| advance(&view, start, before(lens.len()))))
            .await?;
    Ok(start + before(team.rank()))
}
