//! Waiting for descriptors: a few, or a numbered set as one, at a cost that does not grow with their number.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, Timespec, poll};

pub struct Watched<T> {
    epoll: OwnedFd,
    items: BTreeMap<usize, (OwnedFd, T)>,
}

impl<T> Watched<T> {
    pub fn new() -> io::Result<Self> {
        Ok(Self { epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?, items: BTreeMap::new() })
    }

    pub fn insert(&mut self, key: usize, fd: OwnedFd, item: T) -> io::Result<()> {
        epoll::add(&self.epoll, &fd, EventData::new_u64(key as u64), EventFlags::IN)?;
        self.items.insert(key, (fd, item));
        Ok(())
    }

    /// Closes the descriptor.
    pub fn remove(&mut self, key: usize) {
        if let Some((fd, _)) = self.items.remove(&key) {
            // Closing alone is not enough while another process holds a copy. It cannot fail for a watched descriptor.
            let _ = epoll::delete(&self.epoll, fd);
        }
    }

    /// Chooses whether room to write also counts as ready.
    pub fn watch_room(&self, key: usize, wanted: bool) {
        let flags = if wanted { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        if let Some((fd, _)) = self.items.get(&key) {
            // It cannot fail for a watched descriptor.
            let _ = epoll::modify(&self.epoll, fd, EventData::new_u64(key as u64), flags);
        }
    }

    /// Leaves a descriptor out of the waiting, even if its other end closes, until it is resumed.
    pub fn pause(&self, key: usize) {
        if let Some((fd, _)) = self.items.get(&key) {
            // It fails only if it is paused already.
            let _ = epoll::delete(&self.epoll, fd);
        }
    }

    /// Says whether it worked.
    pub fn resume(&self, key: usize) -> bool {
        let add = |(fd, _): &(OwnedFd, T)| epoll::add(&self.epoll, fd, EventData::new_u64(key as u64), EventFlags::IN);
        self.items.get(&key).is_none_or(|item| add(item).is_ok())
    }

    pub fn get(&mut self, key: usize) -> Option<(&OwnedFd, &mut T)> {
        self.items.get_mut(&key).map(|(fd, item)| (&*fd, item))
    }

    pub fn keys(&self) -> Vec<usize> {
        self.items.keys().copied().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The keys of all the descriptors that are ready now.
    pub fn ready(&self) -> Vec<usize> {
        let mut events = Vec::with_capacity(self.items.len() + 1);
        // An interrupted call reports nothing, and the caller's next wait returns at once.
        let _ = epoll::wait(&self.epoll, spare_capacity(&mut events), Some(&Timespec::default()));
        events.iter().map(|event| event.data.u64() as usize).collect()
    }
}

impl<T> AsFd for Watched<T> {
    /// Readable when any descriptor of the set is ready.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

/// Returns whether the first of `interests` is ready.
pub fn wait(mut interests: Vec<PollFd<'_>>, deadline: Option<Instant>) -> bool {
    let left =
        deadline.and_then(|deadline| Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok());
    poll(&mut interests, left.as_ref()).is_ok() && !interests[0].revents().is_empty()
}
