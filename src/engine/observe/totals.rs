//! The numbers of the functions that this rank has called, and its part of the profile.

use ferrule_protocol::ProcessName;
use ferrule_protocol::observe::{Event, Function, Total};
use rustc_hash::FxHashMap;

use super::outbox::Outbox;
use super::work::{Call, Polling};

#[derive(Default)]
pub(super) struct Totals {
    numbers: FxHashMap<&'static str, u16>,
    /// These three hold what has not been sent to the launcher yet.
    pub(super) elapsed: u64,
    functions: FxHashMap<u16, Total>,
    receivers: FxHashMap<ProcessName, Total>,
}

impl Totals {
    pub(super) fn number_of(&mut self, call: &Call, outbox: &mut Outbox) -> u16 {
        let next = self.numbers.len() as u16;
        *self.numbers.entry(call.name).or_insert_with(|| {
            outbox.push(&Event::Function(Function { name: call.name.into(), is_test: call.polling == Polling::Once }));
            next
        })
    }

    pub(super) fn add(&mut self, function: u16, more: Total) {
        *self.functions.entry(function).or_default() += more;
    }

    pub(super) fn add_message(&mut self, receiver: ProcessName, bytes: usize) {
        *self.receivers.entry(receiver).or_default() += Total { count: 1, sent: bytes as u64, ..Total::default() };
    }

    pub(super) fn take(&mut self) -> Option<Event> {
        (!self.functions.is_empty() || !self.receivers.is_empty()).then(|| Event::Totals {
            elapsed: std::mem::take(&mut self.elapsed),
            functions: self.functions.drain().collect(),
            receivers: self.receivers.drain().collect(),
        })
    }
}
