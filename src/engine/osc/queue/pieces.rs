//! How an access becomes commands. It is cut into pieces, so that both processes copy at once. That is quicker than one
//! copy by the kernel at any length, provided that the target is running.

use std::io;

use ferrule_datatype::{Cursor, Element, Loop, Operation};

use super::command::{self, Command, IN_SLOT, Side, Verb};
use super::origin::{Neighbour, Origin};
use super::place::{Place, read_cost, write_cost};
use crate::Buffer;
use crate::osc::job::Action;

/// An access is cut into about this many pieces, if they are then within the limits.
const PIECES: usize = 4;
const SHORTEST_PIECE: usize = 8 << 10;
const LONGEST_PIECE: usize = 32 << 10;
/// Bounds the memory in which the origin reads gaps, and the time for which it keeps the target from helping.
const MOST_RUNS: usize = 4096;
const MOST_LOOPS: usize = 256;
/// With more ranks than cores, a longer run is not worth putting into the queue for a target that might be running.
const LONGEST_OFFERED: usize = 8 << 10;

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
        self.as_origin(
            pid,
            #[inline(always)]
            |origin| origin.submit(access),
        )
    }
}

impl Origin<'_> {
    #[inline(always)]
    fn submit(&mut self, mut access: Access) -> io::Result<()> {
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
            let share = if self.neighbour.is_oversubscribed { longest } else { longest / PIECES };
            longest = share.next_multiple_of(super::LINE).clamp(SHORTEST_PIECE, LONGEST_PIECE);
            longest = longest.min(self.queue.area_len / PIECES);
            longest -= longest % grain;
        }
        let is_run = matches!(verb, Verb::Put | Verb::Get) && access.layout.is_none();
        let run = access.result.unwrap_or(access.operand).start().filter(|_| is_run);
        let mut at = 0;
        while at < access.len {
            if let Some(start) = run
                && self.should_copy_alone(access.len - at, verb == Verb::Put && access.is_active)
            {
                return self.copy_alone(verb, access.address + at, start.wrapping_add(at), access.len - at);
            }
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
            let answer = access.result.map(|result| (result.clone(), at));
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

    /// For a put or get of one run, which takes this process only one system call.
    #[inline(always)]
    fn should_copy_alone(&mut self, len: usize, will_be_drained: bool) -> bool {
        match will_be_drained && len <= self.queue.area_len {
            true => false,
            false if self.neighbour.is_oversubscribed => len > LONGEST_OFFERED,
            false => self.is_target_away(),
        }
    }

    #[inline(never)]
    fn copy_alone(&mut self, verb: Verb, address: usize, start: *mut u8, len: usize) -> io::Result<()> {
        // The target may not have run the commands of an earlier epoch.
        self.retire(self.queue.end())?;
        // SAFETY: both runs have been checked.
        unsafe {
            let place = Place::new(Side::Origin(self.pid), address, &[]);
            match verb {
                Verb::Put => place.write(std::slice::from_raw_parts(start, len)),
                _ => place.read(std::slice::from_raw_parts_mut(start, len)),
            }
        }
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
