//! The calls on a file as a whole: its size, its hints, atomic mode and sync.

use super::descriptor::Descriptor;
use super::{Amode, Direction, File, agree, locking};
use crate::comm::hints::MEMORY_KINDS;
use crate::info::Info;
use crate::{Result, wait, with};

impl File {
    pub fn size(&self) -> Result<i64> {
        self.descriptor.size().map(|size| size as i64)
    }

    pub fn set_size(&self, size: i64) -> Result<()> {
        self.change_size(size, Descriptor::resize)
    }

    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.change_size(size, Descriptor::allocate)
    }

    fn change_size(&self, size: i64, change: fn(&Descriptor, usize) -> Result<()>) -> Result<()> {
        let team = self.team();
        let checked = usize::try_from(size).map_err(|_| error!(Arg, "size is {size}, but must not be negative"));
        let allowed = self.require_mode_for(Direction::Write).and(self.require_random_access());
        wait::block_on(async {
            let size = agree::on_argument(&team, allowed.and(checked), "size", size).await?;
            agree::through_leader(&team, || change(&self.descriptor, size).and(Ok(0))).await.map(drop)
        })
    }

    /// The hints in use.
    pub fn info(&self) -> Info {
        /// The longest value that every ABI can hand out.
        const LONGEST: usize = 255;
        let mut info = self.current().hints.describe();
        if let Some(path) = self.descriptor.opened_as.to_str().filter(|path| path.len() <= LONGEST) {
            info.set("filename", path);
        }
        info.set(MEMORY_KINDS.0, with(|engine| engine.memory_kinds(self.session).to_owned()));
        info
    }

    pub fn take_hints(&self, info: &Info) {
        if info.key_count() > 0 {
            let old = self.current().hints;
            self.current().hints = old.updated(info, &self.group);
        }
    }

    pub fn is_atomic(&self) -> bool {
        self.current().atomic
    }

    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        let team = self.team();
        wait::block_on(async {
            agree::on_argument(&team, Ok(()), "flag", atomic).await?;
            let needs_locks = atomic && !self.amode.contains(Amode::RDONLY);
            if needs_locks { locking::require_shared_locks(&team, &self.descriptor).await } else { Ok(()) }
        })?;
        self.current().atomic = atomic;
        Ok(())
    }

    /// Returns once this rank's data is on the disk. It waits for the others only if they have written some of it.
    pub fn sync(&self) -> Result<()> {
        let synced = self.descriptor.sync();
        let depends_on_others = std::mem::take(&mut self.current().wrote_for_others);
        if depends_on_others { wait::block_on(agree::on_outcome(&self.team(), synced)) } else { synced }
    }
}
