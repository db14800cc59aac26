//! The ranks of one host that may be restarted, and the calls on files that they wait in.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::kept::Kept;
use super::orphans;
use crate::pmi::Member;
use crate::process::seccomp::{Answer, Call};
use crate::rank::News;
use crate::watched::Watched;

#[derive(Default)]
pub struct KeptRanks {
    pub ranks: HashMap<Member, Kept>,
    /// One for each incarnation, until the last process that it has started is gone.
    listeners: Option<Watched<Member>>,
    incarnations: usize,
    /// For the supervisor.
    pub news: Vec<News>,
}

impl Drop for KeptRanks {
    fn drop(&mut self) {
        let Some(listeners) = &mut self.listeners else { return };
        for key in 1..=self.incarnations {
            if let Some((listener, _)) = listeners.get(key) {
                orphans::serve_from_now_on(listener.as_fd());
            }
        }
    }
}

impl KeptRanks {
    pub fn listen(&mut self, member: Member, listener: OwnedFd) -> io::Result<()> {
        let listeners = self.listeners.take().map_or_else(Watched::new, Ok)?;
        self.incarnations += 1;
        self.listeners.insert(listeners).insert(self.incarnations, listener, member)
    }

    pub fn interest(&self) -> Option<PollFd<'_>> {
        self.listeners.as_ref().map(|listeners| PollFd::new(listeners, PollFlags::IN))
    }

    /// Answers the calls that wait, and returns all that the supervisor must hear. A call that is refused gets no answer.
    pub fn pump(&mut self) -> Vec<News> {
        let Some(listeners) = &mut self.listeners else { return std::mem::take(&mut self.news) };
        for key in listeners.ready() {
            let Some((listener, &mut member)) = listeners.get(key) else { continue };
            let mut state = [PollFd::new(listener, PollFlags::IN)];
            let events =
                poll(&mut state, Some(&Timespec::default())).map_or(PollFlags::empty(), |_| state[0].revents());
            if events.contains(PollFlags::HUP) {
                listeners.remove(key);
            } else if let Some(call) = events.contains(PollFlags::IN).then(|| Call::take(listener.as_fd())).flatten()
                && let Some(answer) =
                    self.ranks.get_mut(&member).map_or(Some(Answer::Proceed), |kept| kept.admit(&call, &mut self.news))
            {
                call.answer(listener.as_fd(), answer);
            }
        }
        std::mem::take(&mut self.news)
    }

    /// Takes a line from the supervisor that is meant for the rank's host, and says whether it was one.
    pub fn intercept(&mut self, member: Member, line: &[u8]) -> bool {
        let is_ours = line.starts_with(b"cmd=ferrule_shared ");
        if let Some(kept) = self.ranks.get_mut(&member).filter(|_| is_ours) {
            kept.share(line, &mut self.news);
        }
        is_ours
    }
}
