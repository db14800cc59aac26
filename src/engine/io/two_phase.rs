//! Collective access in two phases. In each round the next stretch of the file is divided into one window for each
//! aggregator, which exchanges the pieces in its window with their owners and moves them with few system calls.
//!
//! A rank whose system call fails goes on with the protocol, and reports the failure at the end.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::hints::{Choice, SMALL_PIECE, Stripes};
use super::layout::{self, Census, Cutter, Layout, Strip};
use super::memory::{Memory, Workspace, at_least};
use super::{Direction, File, independent, mapped};
use crate::coll::{Team, share};
use crate::p2p::{Transfer, finish_all};
use crate::{Buffer, Result};

/// What each rank tells the others of its access. Rank 0's settings count.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    /// The first byte that has yet to be moved, which is `end` if there is none.
    start: usize,
    end: usize,
    /// Not zero if a hint asks for aggregation.
    insists: usize,
    buffer_size: usize,
    aggregators: usize,
    stripes: Stripes,
}

/// Whether this rank should offer its pieces for aggregation, judging by them alone.
pub(super) fn may_pay_off(file: &File, direction: Direction, layout: &Layout) -> bool {
    /// The ranks of a host share its page cache, and sieving this many times their data from it beats an exchange.
    const MOST_SIEVED: usize = 16;
    let (census, mut current) = (layout.census(), file.current());
    match current.hints.aggregation[direction as usize] {
        _ if layout.overlaps || census.pieces == 0 => return false,
        Choice::Automatic if census.pieces > 1 && census.bytes / census.pieces < SMALL_PIECE.get() as usize => {}
        choice => return choice == Choice::Enable,
    }
    if direction == Direction::Read {
        return !(file.descriptor.is_mappable() && census.span / MOST_SIEVED <= census.bytes);
    }
    // An aggregator makes new pages more cheaply than faults do.
    !(current.written.revisits(layout.span()) && mapped::pays_off(&file.descriptor, &current.hints, direction, census))
}

/// Says how many of this rank's bytes were moved. Layouts travel on the first team, and data on the second.
pub(super) async fn transfer(
    file: &File,
    direction: Direction,
    teams: &[Team; 2],
    layout: &Layout,
    data: &Buffer,
) -> Result<usize> {
    let summaries = share::allgather(&teams[0], summarize(file, direction, layout)).await?;
    if !pays_off(&summaries) {
        return independent::transfer(file, direction, layout, data, false);
    }
    let mut workspace = file.take_workspace();
    let mut stage = std::mem::take(&mut workspace.stage);
    let mut exchange = Exchange { file, teams, summaries, workspace, outcome: Ok(()) };
    let moved = exchange.run(direction, Cutter::new(layout.strips()), Memory::new(data, &mut stage)).await;
    exchange.workspace.stage = stage;
    let mut current = file.current();
    current.workspace = Some(exchange.workspace);
    current.wrote_for_others |= direction == Direction::Write;
    exchange.outcome.and(moved)
}

fn summarize(file: &File, direction: Direction, layout: &Layout) -> Summary {
    let (Range { start, end }, hints) = (layout.span(), file.current().hints);
    Summary {
        start,
        end,
        insists: (hints.aggregation[direction as usize] == Choice::Enable).into(),
        buffer_size: hints.buffer_size,
        aggregators: hints.aggregators,
        stripes: hints.stripes,
    }
}

/// Whether the pieces of different ranks interleave, or a hint says to go on as if they did.
fn pays_off(summaries: &[Summary]) -> bool {
    let mut active: Vec<_> = summaries.iter().filter(|summary| summary.start < summary.end).collect();
    active.sort_by_key(|summary| summary.start);
    active.iter().any(|summary| summary.insists != 0) || active.windows(2).any(|pair| pair[1].start < pair[0].end)
}

/// Where the windows of a round that must reach into `wanted` begin, how wide they are and how many.
fn divide(wanted: Range<usize>, Summary { buffer_size, aggregators, stripes, .. }: Summary) -> (usize, usize, usize) {
    const BLOCK: usize = 4096;
    const FOLIO: usize = 64 << 10;
    let Stripes { unit, factor } = stripes;
    let is_striped = (BLOCK..=buffer_size).contains(&unit);
    if is_striped && factor > 1 {
        // Each aggregator keeps to the same servers in every round, and so keeps their locks.
        let count = if aggregators < factor { aggregators } else { aggregators / factor * factor };
        return (wanted.start / (unit * count) * (unit * count), unit, count);
    }
    // Two aggregators that share no block of the file do not contend for it.
    let alignment = match is_striped {
        true => unit,
        // The page cache takes long writes in folios, which are as large as their alignment allows.
        false if buffer_size.is_multiple_of(FOLIO) && wanted.len() / aggregators >= 2 * FOLIO => FOLIO,
        false if buffer_size.is_multiple_of(BLOCK) => BLOCK,
        false => 1,
    };
    let origin = wanted.start / alignment * alignment;
    let width = (wanted.end - origin).div_ceil(aggregators).next_multiple_of(alignment);
    (origin, width.min(buffer_size / alignment * alignment), aggregators)
}

/// Packs what `window`, which holds the file from `origin` on, has of `strips`. Says how many bytes that was.
fn gather(strips: &[Strip], origin: usize, window: &[u8], out: &mut [u8]) -> usize {
    let mut cutter = Cutter::new(strips);
    let present = cutter.before(origin + window.len()).inspect(|strip| assert!(strip.offset >= origin));
    // SAFETY: those strips lie in the window.
    unsafe { layout::gather(present, window.as_ptr().wrapping_sub(origin), out) }
}

fn scatter(strips: &[Strip], packed: &[u8], origin: usize, window: &mut [u8]) {
    let end = origin + window.len();
    let inside = strips.iter().copied().inspect(|strip| assert!(strip.offset >= origin && strip.end() <= end));
    // SAFETY: those strips lie in the window.
    unsafe { layout::scatter(inside, packed, window.as_mut_ptr().wrapping_sub(origin)) }
}

/// One aggregator's window in one round, and this rank's part of it.
struct Share {
    aggregator: usize,
    window: Range<usize>,
    strips: Vec<Strip>,
    /// Where their data lies among this rank's bytes of the round.
    data: Range<usize>,
}

struct Exchange<'a> {
    file: &'a File,
    teams: &'a [Team; 2],
    summaries: Vec<Summary>,
    workspace: Box<Workspace>,
    /// The first failure of a system call.
    outcome: Result<()>,
}

/// # Safety
/// The slice must outlive the transfers of the buffer, and be left alone meanwhile.
unsafe fn lend<T>(slice: *const [T]) -> Buffer {
    // SAFETY: passed on from the caller.
    unsafe { Buffer::contiguous(slice.cast(), slice.len() * size_of::<T>()) }
}

impl Exchange<'_> {
    async fn run(&mut self, direction: Direction, mut cutter: Cutter<'_>, mut memory: Memory<'_>) -> Result<usize> {
        let (me, mut passed, mut moved) = (self.teams[0].rank(), 0, 0);
        while let Some(shares) = self.next_round(&mut cutter) {
            let range = passed..passed + shares.last().map_or(0, |share| share.data.end);
            let got = match direction {
                Direction::Write => self.write_round(&shares, memory.load(range.clone())).await?,
                Direction::Read => {
                    let got = self.read_round(&shares, memory.room(range.clone())).await?;
                    memory.store(passed, got);
                    got
                }
            };
            moved += if moved == passed { got } else { 0 };
            passed = range.end;

            // Starting each round at the first byte that anyone still wants steps over the holes of a sparse access.
            let reached = shares.last().map_or(0, |share| share.window.end);
            if self.summaries.iter().all(|summary| summary.end <= reached) {
                break;
            }
            let starts =
                share::allgather(&self.teams[0], cutter.next_offset().unwrap_or(self.summaries[me].end)).await?;
            self.summaries.iter_mut().zip(starts).for_each(|(summary, start)| summary.start = start);
        }
        Ok(moved)
    }

    fn next_round(&self, cutter: &mut Cutter<'_>) -> Option<Vec<Share>> {
        let active = || self.summaries.iter().filter(|summary| summary.start < summary.end);
        let (start, end) = (active().map(|summary| summary.start).min()?, active().map(|summary| summary.end).max()?);
        let (origin, width, aggregators) = divide(start..end, self.summaries[0]);
        let mut cut = 0;
        let share = |(index, start): (usize, usize)| {
            let window = start..end.min(start + width);
            let strips: Vec<_> = cutter.before(window.end).collect();
            let data = cut..cut + layout::bytes(&strips);
            cut = data.end;
            Share { aggregator: index * self.summaries.len() / aggregators, window, strips, data }
        };
        Some((origin..end).step_by(width).take(aggregators).enumerate().map(share).collect())
    }

    /// Whether `rank` tells the aggregator of a window which pieces it has there. They may be none.
    fn reports(&self, rank: usize, share: &Share) -> bool {
        let Summary { start, end, .. } = self.summaries[rank];
        rank != share.aggregator && start.max(share.window.start) < end.min(share.window.end)
    }

    /// Sends this rank's strips to the other aggregators, and starts the transfer of their data with `start_transfer`.
    ///
    /// # Safety
    /// `shares` must outlive the transfers.
    unsafe fn report(
        &self,
        shares: &[Share],
        mut start_transfer: impl FnMut(&Share) -> Transfer,
    ) -> (Vec<Transfer>, Vec<Option<Transfer>>) {
        let (mut reports, mut transfers) = (Vec::new(), Vec::new());
        for share in shares {
            let reports_here = self.reports(self.teams[0].rank(), share);
            // SAFETY: passed on from the caller.
            reports.extend(reports_here.then(|| self.teams[0].send(share.aggregator, unsafe { lend(&*share.strips) })));
            transfers.push((reports_here && !share.data.is_empty()).then(|| start_transfer(share)));
        }
        (reports, transfers)
    }

    /// The other ranks that have pieces in this rank's window, and their strips.
    async fn clients(&self, share: &Share) -> Result<Vec<(usize, Vec<Strip>)>> {
        let (size, mut clients) = (self.summaries.len(), Vec::new());
        // Each aggregator starts with its neighbour, so that they do not all wait for one rank.
        for rank in (1..size).map(|distance| (share.aggregator + distance) % size) {
            if self.reports(rank, share) {
                let bytes = self.teams[0].receive_vec(rank).await?;
                let strips = bytes.chunks_exact(size_of::<Strip>()).map(bytemuck::pod_read_unaligned).collect();
                clients.extend((!bytes.is_empty()).then_some((rank, strips)));
            }
        }
        Ok(clients)
    }

    fn own<'a>(&self, shares: &'a [Share]) -> Option<&'a Share> {
        shares.iter().find(|share| share.aggregator == self.teams[0].rank())
    }

    async fn write_round(&mut self, shares: &[Share], data: &[u8]) -> Result<usize> {
        // SAFETY: the shares and the data outlive this call, and a transfer ends before it is dropped.
        let (reports, sends) = unsafe {
            self.report(shares, |share| self.teams[1].send(share.aggregator, lend(&data[share.data.clone()])))
        };
        let mut clients = Vec::new();
        if let Some(share) = self.own(shares) {
            clients = self.clients(share).await?;
            self.assemble(share, &data[share.data.clone()], &clients).await?;
        }
        // The others may need our help to get their data, and cannot have it while we are in the kernel.
        finish_all(reports.into_iter().chain(sends.into_iter().flatten())).await?;
        if let (Some(share), Ok(())) = (self.own(shares), &self.outcome) {
            let all: Vec<_> = clients.iter().map(|(_, strips)| strips).chain([&share.strips]).collect();
            self.outcome = self.write_window(share.window.clone(), &all);
        }
        Ok(data.len())
    }

    /// Puts every rank's pieces into this rank's window.
    async fn assemble(&mut self, share: &Share, own_data: &[u8], clients: &[(usize, Vec<Strip>)]) -> Result<()> {
        let Workspace { window, packed_pieces, .. } = &mut *self.workspace;
        let (window, origin) = (at_least(window, share.window.len()), share.window.start);
        scatter(&share.strips, own_data, origin, window);
        let mut next = 0;
        while next < clients.len() {
            // All come at once, unless ranks write the same bytes.
            let (mut rest, mut arrivals) = (at_least(packed_pieces, window.len()), Vec::new());
            while let Some((rank, strips)) = clients.get(next)
                && let len = layout::bytes(strips)
                && (len <= rest.len() || arrivals.is_empty())
            {
                next += 1;
                let room = rest.split_off_mut(..len).expect("one rank's pieces fit the window");
                // SAFETY: the room is left alone until the transfer has ended.
                arrivals.push((self.teams[1].receive(*rank, unsafe { lend(&raw mut *room) }), strips, room));
            }
            for (receive, strips, room) in arrivals {
                receive.await?;
                scatter(strips, room, origin, window);
            }
        }
        Ok(())
    }

    /// Writes what the ranks, which have the strips in `all`, have put into this rank's window.
    fn write_window(&mut self, range: Range<usize>, all: &[&Vec<Strip>]) -> Result<()> {
        let (descriptor, hints) = (&self.file.descriptor, self.file.current().hints);
        let Workspace { window, packed_pieces, coverage, mapping, .. } = &mut *self.workspace;
        coverage.reset(range.len());
        all.iter().copied().flatten().for_each(|strip| coverage.mark_strip(*strip, range.start));
        let (pieces, bytes) = coverage.count();
        let mut is_mapped =
            mapped::pays_off(descriptor, &hints, Direction::Write, Census { pieces, bytes, span: range.len() });
        for strips in all {
            if is_mapped {
                let packed = at_least(packed_pieces, layout::bytes(strips));
                gather(strips, range.start, window, packed);
                // SAFETY: the packed pieces are left alone while the buffer lives.
                let (data, mut stage) = (unsafe { lend(packed) }, Vec::new());
                let mut memory = Memory::new(&data, &mut stage);
                is_mapped = mapping.transfer(self.file, Direction::Write, strips, &mut memory)?.is_some();
            }
        }
        if is_mapped || pieces == 0 {
            return Ok(());
        }
        descriptor.coherently(range.clone(), Direction::Write, || {
            coverage.runs().try_for_each(|run| descriptor.write(range.start + run.start, &window[run]))
        })
    }

    /// Says how many bytes at the start of `room` were filled.
    async fn read_round(&mut self, shares: &[Share], room: &mut [u8]) -> Result<usize> {
        let (mut rest, mut own_room) = (room, None);
        let mut rooms = Vec::new();
        for share in shares {
            let room = rest.split_off_mut(..share.data.len()).expect("room for every share");
            if share.aggregator == self.teams[0].rank() {
                own_room = Some(room);
            } else if !room.is_empty() {
                // SAFETY: the room outlives this call, and a transfer ends before it is dropped.
                rooms.push(unsafe { lend(&raw mut *room) });
            }
        }
        let mut rooms = rooms.into_iter();
        let receive = |share: &Share| self.teams[1].receive(share.aggregator, rooms.next().expect("a room for each"));
        // SAFETY: the shares outlive this call too.
        let (reports, receives) = unsafe { self.report(shares, receive) };
        let own_got = match self.own(shares).zip(own_room) {
            Some((share, room)) => self.distribute(share, room).await?,
            None => 0,
        };
        let mut filled = 0;
        for (share, receive) in shares.iter().zip(receives) {
            let got = match receive {
                Some(receive) => receive.await?.bytes,
                None => own_got.min(share.data.len()),
            };
            filled += if filled == share.data.start { got } else { 0 };
        }
        finish_all(reports).await.map(|()| filled)
    }

    /// Reads this rank's window, and gives every rank those of its pieces that lie before the end of the file.
    async fn distribute(&mut self, share: &Share, own_room: &mut [u8]) -> Result<usize> {
        let clients = self.clients(share).await?;
        let spans = clients.iter().map(|(_, strips)| strips).chain([&share.strips]).map(|strips| layout::span(strips));
        let wanted =
            spans.filter(|span| !span.is_empty()).reduce(|all, span| all.start.min(span.start)..all.end.max(span.end));
        let Some(wanted) = wanted else { return Ok(0) };
        let Workspace { window, packed_pieces, .. } = &mut *self.workspace;
        let descriptor = &self.file.descriptor;
        let read = || descriptor.read(wanted.start, at_least(window, wanted.len()));
        let present = descriptor.coherently(wanted.clone(), Direction::Read, read).unwrap_or_else(|error| {
            self.outcome = self.outcome.clone().and(Err(error));
            0
        });
        let gather = |strips: &[Strip], out: &mut [u8]| gather(strips, wanted.start, &window[..present], out);
        let mut next = 0;
        while next < clients.len() {
            // All go at once, unless ranks read the same bytes.
            let (mut rest, mut sends) = (at_least(packed_pieces, wanted.len()), Vec::new());
            while let Some((rank, strips)) = clients.get(next)
                && let len = layout::bytes(strips)
                && (len <= rest.len() || sends.is_empty())
            {
                next += 1;
                let room = rest.split_off_mut(..len).expect("one rank's pieces fit the window");
                let got = gather(strips, room);
                // SAFETY: the room is left alone until the transfer has ended.
                sends.push(self.teams[1].send(*rank, unsafe { lend(&room[..got]) }));
            }
            finish_all(sends).await?;
        }
        Ok(gather(&share.strips, own_room))
    }
}
