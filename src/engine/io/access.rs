//! Every read and write: one path, whatever the direction, the position, the collectivity and the way it completes,
//! and a shortcut for the plainest.
//!
//! A rank whose own arguments are wrong still takes part in a collective access, with no data, and all ranks then fail.

use std::sync::Arc;

use super::datarep::{Datarep, Items, Represented};
use super::layout::Layout;
use super::memory::Memory;
use super::view::View;
use super::{Amode, File, agree, file, independent, two_phase};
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
    atomic: bool,
    data: Represented,
}

impl Prepared {
    #[inline]
    fn layout(&self) -> Result<Layout> {
        self.view.layout(self.start, self.data.buffer.len())
    }

    #[inline]
    fn move_alone(self, file: &File, direction: Direction, layout: &Layout) -> Result<Status> {
        let moved = independent::transfer(file, direction, layout, &self.data.buffer, self.atomic)?;
        self.finish(direction, moved)
    }

    #[inline]
    fn finish(self, direction: Direction, moved: usize) -> Result<Status> {
        Ok(Status { bytes: self.data.finish(direction, moved)?, ..Status::EMPTY })
    }
}

impl Access {
    pub fn blocking(self, handle: FileHandle, items: Items) -> Result<Status> {
        let file = file(handle)?;
        self.shortcut(&file, &items).unwrap_or_else(|| self.blocking_on(&file, items))
    }

    /// An independent access that is one system call, with nothing amiss. In any other case it does nothing.
    #[inline(always)]
    fn shortcut(self, file: &File, Items { buffer, .. }: &Items) -> Option<Result<Status>> {
        let barred = if self.direction == Direction::Read { Amode::WRONLY } else { Amode::RDONLY };
        if self.collective || file.amode.intersects(barred | Amode::SEQUENTIAL) || file.descriptor.needs_locks {
            return None;
        }
        let (len, mut current) = (buffer.start().and(Some(buffer.len())).filter(|len| *len > 0)?, file.current());
        let view = &*current.view;
        if current.atomic || !matches!(view.datarep, Datarep::Native) || !len.is_multiple_of(view.unit) {
            return None;
        }
        let start = match self.position {
            Position::At(offset) => view.gapless_offset(usize::try_from(offset).ok()?.checked_mul(view.unit)?, len)?,
            Position::Individual => view.gapless_offset(current.pointer, len).inspect(|_| current.pointer += len)?,
            Position::Shared => return None,
        };
        drop(current);
        let mut stage = Vec::new();
        let moved = independent::move_piece(
            &file.descriptor,
            self.direction,
            start..start + len,
            0,
            &mut Memory::new(buffer, &mut stage),
        );
        Some(moved.map(|bytes| Status { bytes, ..Status::EMPTY }))
    }

    #[inline(never)]
    fn blocking_on(self, file: &File, items: Items) -> Result<Status> {
        let prepared = self.prepare(file, items);
        if self.collective { self.wait_together(file, prepared) } else { self.alone(file, prepared?) }
    }

    #[inline(never)]
    fn wait_together(self, file: &File, prepared: Result<Prepared>) -> Result<Status> {
        wait::block_on(self.together(file, file.next_tags(2), prepared))
    }

    /// An independent access needs no other rank, and is made at once.
    pub fn nonblocking(self, handle: FileHandle, items: Items) -> Result<RequestHandle> {
        let file = file(handle)?;
        if let Some(outcome) = self.shortcut(&file, &items) {
            return Ok(request::ended(handle.0, outcome));
        }
        let prepared = self.prepare(&file, items);
        if !self.collective {
            return Ok(request::ended(handle.0, self.alone(&file, prepared?)));
        }
        let refusal = prepared.as_ref().err().cloned();
        let tag = file.next_tags(2);
        let request = wait::start(handle.0, async move { self.together(&file, tag, prepared).await });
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
        let status = self.blocking_on(&file, items)?;
        file.current().split = Some((self, status));
        Ok(())
    }

    /// The second half. An explicit offset plays no part.
    pub fn end(self, handle: FileHandle) -> Result<Status> {
        let form = |access: Self| (access.direction, std::mem::discriminant(&access.position));
        let ended = file(handle)?.current().split.take_if(|(active, _)| form(*active) == form(self));
        let missing = || error!(Io, "{}_begin has not been called on the file", self.split_name());
        ended.map(|(_, status)| status).ok_or_else(missing)
    }

    fn split_name(self) -> String {
        let verb = if self.direction == Direction::Read { "read" } else { "write" };
        match self.position {
            Position::At(_) => format!("MPI_File_{verb}_at_all"),
            Position::Individual => format!("MPI_File_{verb}_all"),
            Position::Shared => format!("MPI_File_{verb}_ordered"),
        }
    }

    #[inline(always)]
    fn prepare(self, file: &File, items: Items) -> Result<Prepared> {
        file.require_mode_for(self.direction)?;
        if !matches!(self.position, Position::Shared) {
            file.require_random_access()?;
        }
        let (view, atomic) = {
            let current = file.current();
            (Arc::clone(&current.view), current.atomic)
        };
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
        Ok(Prepared { view, start, atomic, data })
    }

    #[inline(always)]
    fn alone(self, file: &File, prepared: Prepared) -> Result<Status> {
        let layout = prepared.layout()?;
        prepared.move_alone(file, self.direction, &layout)
    }

    /// A rank that has nothing to gain from the others moves its data first. If all do, one vote ends the call. It uses
    /// `tag` and the next.
    async fn together(self, file: &File, tag: u32, mut prepared: Result<Prepared>) -> Result<Status> {
        const DONE: u8 = 0;
        const FAILED: u8 = 1;
        const WAITING: u8 = 2;
        let team = file.team_with(tag);
        if let Position::Shared = self.position {
            let turn = take_turn(file, &team, prepared.as_ref().map_or(0, |prepared| prepared.data.buffer.len())).await;
            prepared = prepared.and_then(|prepared| Ok(Prepared { start: turn?, ..prepared }));
        }
        let mut waiting = None;
        let mut outcome = prepared.and_then(|prepared| {
            let layout = prepared.layout()?;
            if team.size() == 1 || prepared.atomic || !two_phase::may_pay_off(file, self.direction, &layout) {
                return prepared.move_alone(file, self.direction, &layout);
            }
            waiting = Some((layout, prepared));
            Ok(Status::EMPTY)
        });
        let vote = if waiting.is_some() { WAITING } else { outcome.as_ref().map_or(FAILED, |_| DONE) };
        let votes = share::allgather(&team, vote).await?;
        if votes.iter().all(|vote| *vote == DONE) {
            return outcome;
        }
        if votes.contains(&WAITING) {
            let (teams, nothing) =
                ([team.clone(), file.team_with(tag.wrapping_add(1))], (Layout::default(), Buffer::EMPTY));
            let (layout, data) =
                waiting.as_ref().map_or((&nothing.0, &nothing.1), |(layout, prepared)| (layout, &prepared.data.buffer));
            let moved = Box::pin(two_phase::transfer(file, self.direction, &teams, layout, data)).await;
            outcome = match waiting {
                Some((_, prepared)) => moved.and_then(|moved| prepared.finish(self.direction, moved)),
                None => outcome.and_then(|status| moved.and(Ok(status))),
            };
        }
        Box::pin(agree::on_outcome(&team, outcome)).await
    }
}

/// The position after `len` bytes at `start`.
#[inline]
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
