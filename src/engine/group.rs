//! Groups: ordered sets of processes.

use std::sync::Arc;

pub use ferrule_rte::Peer;
use ferrule_sys::table::Table;

use crate::handle::{GroupHandle, Handle, Kind};
use crate::{Engine, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group(Arc<[Peer]>);

impl Group {
    #[inline(always)]
    pub fn peers(&self) -> &[Peer] {
        &self.0
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        self.0.iter().position(|member| *member == peer)
    }
}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Self(peers.into_iter().collect())
    }
}

pub(crate) struct Groups(Table<Group>);

impl Default for Groups {
    fn default() -> Self {
        Self(Kind::Group.table())
    }
}

impl Engine {
    pub fn group(&self, handle: GroupHandle) -> Result<Group> {
        match handle {
            GroupHandle::EMPTY => Ok(Group::default()),
            _ => self.groups.0.get(handle.0).cloned().ok_or_else(|| handle.invalid()),
        }
    }

    pub fn add_group(&mut self, group: Group) -> GroupHandle {
        if group.size() == 0 { GroupHandle::EMPTY } else { GroupHandle(self.groups.0.insert(group)) }
    }

    pub fn free_group(&mut self, handle: GroupHandle) -> Result<()> {
        self.group(handle)?;
        self.groups.0.remove(handle.0);
        Ok(())
    }
}
