//! Reading and moving the file pointers. The program counts them in etypes.

use super::view::View;
use super::{File, agree};
use crate::{Result, wait};

#[derive(Clone, Copy, Hash)]
pub enum Whence {
    Set,
    Current,
    End,
}

impl File {
    /// Where a seek takes a pointer that is at `now`.
    fn target(&self, view: &View, now: usize, offset: i64, whence: Whence) -> Result<usize> {
        let origin = match whence {
            Whence::Set => 0,
            Whence::Current => now,
            Whence::End => view.end_of_file(self.descriptor.size()?),
        };
        view.position(origin, offset)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        self.require_random_access()?;
        let mut current = self.current();
        current.pointer = self.target(&current.view, current.pointer, offset, whence)?;
        Ok(())
    }

    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result<()> {
        let (team, view) = (self.team(), self.view());
        let seek = || self.shared_pointer.update(|now| self.target(&view, now, offset, whence));
        wait::block_on(async {
            agree::on_argument(&team, self.require_random_access(), "offset or whence", (offset, whence)).await?;
            agree::through_leader(&team, seek).await.map(drop)
        })
    }

    pub fn position(&self) -> Result<i64> {
        self.require_random_access()?;
        let current = self.current();
        Ok((current.pointer / current.view.unit) as i64)
    }

    pub fn shared_position(&self) -> Result<i64> {
        Ok((self.shared_pointer.for_any_rank()?.update(Ok)? / self.view().unit) as i64)
    }

    pub fn byte_offset(&self, offset: i64) -> Result<i64> {
        let view = self.view();
        Ok(view.byte_offset(view.position(0, offset)?)? as i64)
    }
}
