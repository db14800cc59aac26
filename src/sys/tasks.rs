//! The bookkeeping of background tasks: which are ready to be polled, and which are out being polled. Its owner keeps it
//! under a lock, and polls outside that. A task that is woken while it is out becomes ready when it is put back.

use std::collections::VecDeque;

use slab::Slab;

struct Entry<T> {
    /// `None` while it is out.
    task: Option<T>,
    is_woken: bool,
    is_service: bool,
}

pub struct Tasks<T> {
    entries: Slab<Entry<T>>,
    /// The program's tasks, and the services.
    ready: [VecDeque<usize>; 2],
    services: usize,
}

impl<T> Default for Tasks<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), ready: Default::default(), services: 0 }
    }
}

impl<T> Tasks<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_services(&self) -> bool {
        self.services > 0
    }

    /// How many are ready: only the services, or all.
    #[inline(always)]
    pub fn count_ready(&self, only_services: bool) -> usize {
        self.ready[1].len() + if only_services { 0 } else { self.ready[0].len() }
    }

    /// The number of a new task, which is out.
    #[inline]
    pub fn add(&mut self, is_service: bool) -> usize {
        self.services += usize::from(is_service);
        self.entries.insert(Entry { task: None, is_woken: false, is_service })
    }

    /// A number that is out of date wakes nothing, or another task for nothing.
    #[inline]
    pub fn wake(&mut self, number: usize) {
        if let Some(entry) = self.entries.get_mut(number)
            && !std::mem::replace(&mut entry.is_woken, true)
            && entry.task.is_some()
        {
            self.ready[usize::from(entry.is_service)].push_back(number);
        }
    }

    /// Takes out a task that is ready. The program's go first, and each kind in the order of waking.
    #[inline]
    pub fn take_ready(&mut self, only_services: bool) -> Option<(usize, T)> {
        let number = self.ready[usize::from(only_services)..].iter_mut().find_map(VecDeque::pop_front)?;
        let entry = &mut self.entries[number];
        entry.is_woken = false;
        entry.task.take().map(|task| (number, task))
    }

    #[inline]
    pub fn put_back(&mut self, number: usize, task: T) {
        let entry = &mut self.entries[number];
        entry.task = Some(task);
        if entry.is_woken {
            self.ready[usize::from(entry.is_service)].push_back(number);
        }
    }

    /// For a task that is out.
    #[inline]
    pub fn remove(&mut self, number: usize) {
        self.services -= usize::from(self.entries.remove(number).is_service);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_woken_tasks_are_taken_and_each_once() {
        let mut tasks = Tasks::default();
        let numbers = [false, true, false].map(|is_service| tasks.add(is_service));
        numbers.into_iter().for_each(|number| tasks.put_back(number, number));
        assert_eq!(tasks.take_ready(false), None);
        [2, 1, 2].into_iter().for_each(|number| tasks.wake(number));
        assert_eq!([tasks.take_ready(true), tasks.take_ready(true)], [Some((1, 1)), None]);
        assert_eq!([tasks.take_ready(false), tasks.take_ready(false)], [Some((2, 2)), None]);
    }

    /// Two threads each make an event happen and then run what is ready. The task must come to see both events.
    #[cfg(loom)]
    #[test]
    fn loom_a_wake_is_not_lost_while_another_thread_polls_the_task() {
        use crate::lock::{BiasedLock, Guarded};

        #[derive(Default)]
        struct Channel {
            tasks: Tasks<()>,
            events: u32,
        }
        impl Guarded for Channel {
            fn make(_: usize) -> Self {
                Self::default()
            }
        }
        fn happen_and_run(lock: &'static BiasedLock<Channel>) {
            lock.with(|channel| (channel.events += 1, channel.tasks.wake(0)));
            while let Some((number, task)) = lock.with(|channel| channel.tasks.take_ready(false)) {
                match lock.with(|channel| channel.events) {
                    2 => lock.with(|channel| channel.tasks.remove(number)),
                    _ => lock.with(|channel| channel.tasks.put_back(number, task)),
                }
            }
        }
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(|| {
            let lock: &BiasedLock<Channel> = Box::leak(Box::new(BiasedLock::new(0)));
            lock.with(|channel| {
                let number = channel.tasks.add(false);
                channel.tasks.put_back(number, ());
            });
            let other = loom::thread::spawn(move || happen_and_run(lock));
            happen_and_run(lock);
            other.join().unwrap();
            assert!(lock.with(|channel| channel.tasks.is_empty()));
        });
    }
}
