//! How an access becomes commands. Most are cut into pieces that pass through the queue, so that both processes copy at
//! once. A long run is copied only once, by the kernel, for one process or for both.

use std::io;

use ferrule_datatype::{Cursor, Element, Loop, Operation};
use ferrule_sys::exports;

use super::command::{self, Command, IN_SLOT, Loan, Side, Verb};
use super::origin::{Answer, Neighbour, Origin};
use super::place::{read_cost, write_cost};
use crate::Buffer;
use crate::osc::job::Action;

/// An access is cut into about this many pieces, if they are then within the limits.
const PIECES: usize = 4;
const SHORTEST_PIECE: usize = 4 << 10;
const LONGEST_PIECE: usize = 32 << 10;
/// Bounds the memory in which the origin reads gaps, and the time for which it keeps the target from helping.
const MOST_RUNS: usize = 4096;
const MOST_LOOPS: usize = 256;
/// Two copies through the queue beat a system call up to about this length.
const LONGEST_COPIED: usize = 16 << 10;
/// Bounds the time for which a loan keeps the target from its own work.
const LONGEST_LOAN: usize = 1 << 20;

/// A checked access that has some bytes.
pub(in crate::osc) struct Access<'a> {
    pub action: Action,
    /// Where the place's one run starts in the target, or else the base of its `layout`.
    pub address: usize,
    pub layout: Option<&'a mut Cursor>,
    /// The packed bytes that are touched.
    pub len: usize,
    /// What an accumulate combines, and its packed size.
    pub element: Option<(Element, usize)>,
    pub operand: &'a Buffer,
    pub result: Option<&'a Buffer>,
    /// Whether the target takes part in the epoch, and so is sure to come into MPI.
    pub is_active: bool,
}

impl Neighbour {
    /// `pid` is the target's id for single copy.
    #[inline]
    pub(in crate::osc) fn submit(&self, pid: u32, access: Access) -> io::Result<()> {
        self.as_origin(pid, |origin| origin.submit(access))
    }
}

impl Origin<'_> {
    #[inline(always)]
    fn submit(&mut self, access: Access) -> io::Result<()> {
        let is_copy = matches!(access.action, Action::Put | Action::Get) && access.layout.is_none();
        let Some(start) = access.result.unwrap_or(access.operand).start().filter(|_| is_copy) else {
            return self.post_pieces(access);
        };
        let (is_put, cost) = (access.action == Action::Put, write_cost(access.len, &[]));
        let will_be_drained = is_put && access.is_active;
        if access.len > LONGEST_COPIED || !will_be_drained && self.is_target_away(cost) {
            self.copy_once(is_put, start as usize, &access)
        } else {
            self.post_pieces(access)
        }
    }

    #[inline(always)]
    fn post_pieces(&mut self, mut access: Access) -> io::Result<()> {
        let (verb, operation) = match access.action {
            Action::Put => (Verb::Put, Operation::Replace),
            Action::Get => (Verb::Get, Operation::NoOp),
            Action::Accumulate(operation) if access.result.is_none() => (Verb::Accumulate, operation),
            Action::Accumulate(operation) => (Verb::GetAccumulate, operation),
            Action::CompareAndSwap => (Verb::CompareAndSwap, Operation::Replace),
        };
        let (element, grain) = access.element.map_or(([0; 2], 1), |(element, size)| (command::encode(element), size));
        let mut longest = access.len;
        if longest > SHORTEST_PIECE {
            longest = (longest / PIECES).next_multiple_of(super::LINE).max(SHORTEST_PIECE);
            longest = longest.min(LONGEST_PIECE).min(self.queue.area_len / PIECES);
            longest -= longest % grain;
        }
        let mut at = 0;
        while at < access.len {
            // Where the operand ends early, the rest of the place is only fetched.
            let has_operand = at < access.operand.len();
            let (end, operation) = match has_operand {
                true => (access.len.min(access.operand.len()), operation),
                false => (access.len, Operation::NoOp),
            };
            self.queue.loops.clear();
            let (address, len) = match &mut access.layout {
                None => (access.address.wrapping_add(at), longest.min(end - at)),
                Some(cursor) => {
                    (access.address, take_loops(cursor, longest.min(end - at), grain, &mut self.queue.loops))
                }
            };
            let loops = &self.queue.loops;
            let reads = if verb == Verb::Put { 0 } else { read_cost(len, loops) };
            let cost = reads + if has_operand { write_cost(len, loops) } else { 0 };
            let data_len = if verb == Verb::CompareAndSwap { 2 * len } else { len };
            let (operation, count) = (operation as u8, loops.len() as u16);
            let command = Command { verb, operation, element, len: len as u16, loops: count, line: IN_SLOT, address };
            let answer = access.result.map_or(Answer::None, |result| Answer::Data(result.clone(), at));
            // SAFETY: the payload is aligned, and has room for the loops and the data.
            let fill = |payload: *mut u8, loops: &[Loop]| unsafe {
                if !loops.is_empty() {
                    payload.cast::<Loop>().copy_from_nonoverlapping(loops.as_ptr(), loops.len());
                }
                if has_operand {
                    access.operand.read(at, std::slice::from_raw_parts_mut(payload.add(size_of_val(loops)), data_len));
                }
            };
            self.post(command, (size_of_val(loops.as_slice()) + data_len, cost), answer, fill)?;
            at += len;
        }
        Ok(())
    }

    /// Copies between the place and the run at `start`.
    #[inline(never)]
    fn copy_once(&mut self, is_put: bool, start: usize, access: &Access) -> io::Result<()> {
        let has_help = !self.neighbour.is_oversubscribed && !self.is_target_away(0);
        let pid = if has_help { exports::lasting_thread_id() } else { 0 };
        let loan = |at: usize, len| Loan { address: start + at, len, pid };
        if has_help && is_put && access.is_active {
            // The data then lands in the cache of the process that is about to use it.
            let lend = |at| self.lend(true, loan(at, LONGEST_LOAN.min(access.len - at)), access.address + at);
            return (0..access.len).step_by(LONGEST_LOAN).try_for_each(lend);
        }
        // The target may not have run the commands of an earlier epoch.
        self.retire(self.queue.end())?;
        let mut at = 0;
        while at < access.len {
            let len = if has_help { (access.len - at).min(2 * LONGEST_LOAN) } else { access.len };
            let own = if has_help && len > LONGEST_COPIED { (len / 2).next_multiple_of(super::LINE) } else { len };
            if own < len {
                self.lend(is_put, loan(at + own, len - own), access.address + at + own)?;
            }
            // SAFETY: both runs have been checked.
            let copied = unsafe { loan(at, own).copy(Side::Origin(self.pid), is_put, access.address + at) };
            copied.and(self.take_back_loan())?;
            at += len;
        }
        Ok(())
    }

    fn lend(&mut self, is_put: bool, loan: Loan, address: usize) -> io::Result<()> {
        let verb = if is_put { Verb::PutFromOrigin } else { Verb::GetToOrigin };
        let command = Command { verb, operation: 0, element: [0; 2], len: 0, loops: 0, line: IN_SLOT, address };
        // SAFETY: the payload is aligned, and has room for a loan.
        let fill = |payload: *mut u8, _: &[Loop]| unsafe { payload.cast::<Loan>().write(loan) };
        self.post(command, (size_of::<Loan>(), write_cost(loan.len, &[])), Answer::Outcome, fill)
    }
}

/// Passes up to `most` packed bytes, in whole items of `grain` bytes. Returns how many, and lists their runs in `loops`.
fn take_loops(cursor: &mut Cursor, most: usize, grain: usize, loops: &mut Vec<Loop>) -> usize {
    let (mut len, mut count) = (0_usize, 0);
    loop {
        let is_full = count >= MOST_RUNS || loops.len() >= MOST_LOOPS;
        let left = if is_full { len.next_multiple_of(grain) - len } else { most - len };
        let Some(runs) = cursor.next_runs(left, MOST_RUNS.saturating_sub(count).max(1)) else { return len };
        (len, count) = (len + runs.bytes(), count + runs.count);
        loops.push(runs);
    }
}
