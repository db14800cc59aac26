//! Where this process stands in a communicator, which decides the arguments that it must get right.

use crate::handle::CommHandle;
use crate::{Class, PROC_NULL, ROOT, Result, with};

#[derive(Clone, Copy)]
pub struct Place {
    comm: CommHandle,
    pub rank: usize,
    /// The size of this process's own group.
    pub size: usize,
    /// How many processes it exchanges blocks with: on an intercommunicator, the remote group.
    pub partners: usize,
    pub is_inter: bool,
}

/// A process's part in a collective that has a root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Root,
    Member {
        root: usize,
    },
    /// In the root's group of an intercommunicator, but not the root.
    Idle,
}

impl Place {
    #[inline(always)]
    pub fn of(handle: CommHandle) -> Result<Self> {
        let comm = handle.get()?;
        let (size, partners) = (comm.group().size(), comm.targets.size());
        Ok(Self { comm: handle, rank: comm.rank, size, partners, is_inter: comm.local.is_some() })
    }

    /// `None` unless the handle is that of an intracommunicator.
    #[inline(always)]
    pub fn within(handle: CommHandle) -> Option<Self> {
        let comm = handle.find()?;
        let size = comm.targets.size();
        comm.local.is_none().then_some(Self { comm: handle, rank: comm.rank, size, partners: size, is_inter: false })
    }

    /// For a place [within](Self::within) one group. `None` for a wrong root.
    #[inline(always)]
    pub fn plain_role(&self, root: i32) -> Option<Role> {
        match root as usize {
            root if root == self.rank => Some(Role::Root),
            root => (root < self.size).then_some(Role::Member { root }),
        }
    }

    #[inline(always)]
    pub fn role(&self, root: i32) -> Result<Role> {
        match root {
            ROOT if self.is_inter => Ok(Role::Root),
            PROC_NULL if self.is_inter => Ok(Role::Idle),
            ROOT => Err(error!(Root, "root is MPI_ROOT, which is only for intercommunicators")),
            PROC_NULL => Err(error!(Root, "root is MPI_PROC_NULL, which is only for intercommunicators")),
            _ if root as usize >= self.partners => {
                Err(with(|engine| engine.no_such_rank(self.comm, Class::Root, "root", root)))
            }
            _ if root as usize == self.rank && !self.is_inter => Ok(Role::Root),
            _ => Ok(Role::Member { root: root as usize }),
        }
    }

    /// Checks that the argument `name` may be `MPI_IN_PLACE`.
    #[inline]
    pub fn allow_in_place(&self, name: &str) -> Result<()> {
        require!(!self.is_inter, Buffer, "{name} is MPI_IN_PLACE, which is not allowed on an intercommunicator");
        Ok(())
    }
}

impl Role {
    /// The root's rank within one group, in which this process has `rank`.
    #[inline(always)]
    pub(super) fn root(self, rank: usize) -> usize {
        match self {
            Role::Member { root } => root,
            Role::Root | Role::Idle => rank,
        }
    }
}
