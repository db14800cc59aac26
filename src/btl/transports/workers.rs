//! The threads that make connections. Each lasts only while there is one to make.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ferrule_sys::mutex::lock;

/// So many peers may be silent before a connection to another has to wait.
const MOST_THREADS: usize = 64;

#[derive(Default)]
pub(super) struct Workers(Mutex<State>);

#[derive(Default)]
struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
}

impl Workers {
    pub(super) fn run(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0);
        state.jobs.push_back(Box::new(job));
        if state.threads == MOST_THREADS {
            return;
        }
        state.threads += 1;
        drop(state);
        let workers = Arc::clone(self);
        if let Err(error) = ferrule_sys::thread::spawn_quiet("ferrule-connect", move || workers.work()) {
            log::debug!("connecting without a thread of its own: {error}");
            self.work();
        }
    }

    fn work(&self) {
        while let Some(job) = self.next_or_leave() {
            job();
        }
    }

    fn next_or_leave(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut state = lock(&self.0);
        state.threads -= usize::from(state.jobs.is_empty());
        state.jobs.pop_front()
    }
}
