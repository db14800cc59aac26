//! Tells memcheck what MPI means for the program's buffers: what is sent must be defined, a buffer that is being
//! received into must be left alone, and what has arrived is defined, whichever process wrote it.

use std::ops::Range;

use ferrule_datatype::{Cursor, Predefined};
use ferrule_sys::memcheck::{self, Forbidden};
use rustc_hash::FxHashMap;

use super::work::{Items, Transfer};
use super::{Started, Work};

/// The x87's numbers have 10 bytes in every 16, and nothing ever sets the rest.
const PADDED: &[Predefined] = if cfg!(target_arch = "x86_64") {
    &[Predefined::LongDouble, Predefined::CLongDoubleComplex, Predefined::CxxLongDoubleComplex]
} else {
    &[]
};
const PADDED_SIZE: usize = 16;
const UNPADDED_SIZE: usize = 10;

#[derive(Default)]
pub(super) struct BufferChecks {
    by_request: FxHashMap<u32, (Started, Vec<Forbidden>)>,
    /// We have been given undefined bytes to send. Memcheck follows them into our rings and sockets, and still reports
    /// those places as undefined after another process has overwritten them.
    is_tainted: bool,
}

impl BufferChecks {
    /// Whether memcheck would report the library's own correct accesses.
    pub(super) fn need_muting(&self) -> bool {
        self.is_tainted || !self.by_request.is_empty()
    }

    /// Each buffer gives at most one report.
    pub(super) fn check(&mut self, work: &Work) {
        if !matches!(work.transfer, Transfer::Partitioned) {
            let is_defined = work.reads.iter().all(|items| self.check_defined(items));
            let mut written = work.writes.iter().flat_map(|items| items.runs(usize::MAX));
            self.is_tainted |= !(written.all(|run| memcheck::check_addressable(&run)) && is_defined);
        }
    }

    fn check_defined(&mut self, items: &Items) -> bool {
        if !items.datatype.signature(1).any(|(basic, _)| PADDED.contains(&basic)) {
            return items.runs(usize::MAX).all(|run| memcheck::check_defined(&run));
        }
        self.is_tainted = true;
        let mut cursor = Cursor::new(&items.datatype, items.count);
        let mut next = |len: usize| -> Range<usize> {
            let start = items.address.wrapping_add_signed(cursor.next_run(len).map_or(0, |(offset, _)| offset));
            start..start + len
        };
        items.datatype.signature(items.count).all(|(basic, count)| {
            let (size, used) =
                if PADDED.contains(&basic) { (PADDED_SIZE, UNPADDED_SIZE) } else { (basic.size(), basic.size()) };
            (0..count * basic.size() / size)
                .map(|_| next(size).start)
                .all(|at| memcheck::check_defined(&(at..at + used)))
        })
    }

    /// Called as the call returns. If a request carries the work on, its receive buffers become inaccessible.
    pub(super) fn watch(&mut self, started: Started) {
        let work = &started.plan.work;
        match (started.request, &work.transfer) {
            (Some(request), Transfer::Messages | Transfer::Collective(_)) if !work.writes.is_empty() => {
                let runs = work.writes.iter().flat_map(|items| items.runs(usize::MAX));
                let forbidden = runs.filter_map(|run| Forbidden::new(&run)).collect();
                self.by_request.insert(request, (started, forbidden));
            }
            _ => define(work, started.arrived()),
        }
    }

    pub(super) fn covers(&self, request: u32) -> bool {
        self.by_request.contains_key(&request)
    }

    pub(super) fn release(&mut self, request: u32) {
        if let Some((started, forbidden)) = self.by_request.remove(&request) {
            drop(forbidden);
            define(&started.plan.work, started.arrived());
        }
    }
}

fn define(work: &Work, arrived: usize) {
    work.writes.iter().flat_map(|items| items.runs(arrived)).for_each(|run| memcheck::define(&run));
}
