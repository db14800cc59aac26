//! Collective access in two phases. In each round the next stretch of the file is divided into one window for each
//! aggregator, which exchanges the pieces in its window with their owners and moves them with few system calls.
//!
//! A rank whose system call fails goes on with the protocol, and reports the failure at the end.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::coverage::Coverage;
use super::hints::SMALL_PIECE;
use super::layout::{self, Cutter, Layout, Strip};
use super::memory::{Memory, at_least};
use super::{Direction, File, independent};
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
    bytes: usize,
    pieces: usize,
    /// Not zero if this access must be made by its own rank.
    declines: usize,
    buffer_size: usize,
    aggregators: usize,
    small_piece: usize,
}

#[derive(Default)]
pub(super) struct Workspace {
    window: Vec<u8>,
    /// One rank's pieces of the window, packed.
    packed_pieces: Vec<u8>,
    coverage: Coverage,
}

/// Says how many of this rank's bytes were moved. Layouts travel on the first team, and data on the second.
pub(super) async fn transfer(
    file: &File,
    direction: Direction,
    teams: &[Team; 2],
    layout: &Layout,
    data: Buffer,
) -> Result<usize> {
    if teams[0].size() > 1 {
        let summaries = share::allgather(&teams[0], summarize(file, layout)).await?;
        if pays_off(&summaries) {
            let workspace = std::mem::take(&mut file.current().workspace);
            let mut exchange = Exchange { file, teams, summaries, workspace, outcome: Ok(()) };
            let moved = exchange.run(direction, Cutter::new(layout), Memory::new(data)).await;
            let mut current = file.current();
            current.workspace = exchange.workspace;
            current.wrote_for_others |= direction == Direction::Write;
            return exchange.outcome.and(moved);
        }
    }
    independent::transfer(file, direction, layout, data)
}

fn summarize(file: &File, layout: &Layout) -> Summary {
    let Range { start, end } = layout::span(layout.strips());
    let (bytes, pieces) = (layout::bytes(layout.strips()), layout.piece_count());
    let current = file.current();
    Summary {
        start,
        end,
        bytes,
        pieces,
        // An atomic access needs one lock around all of it.
        declines: (layout.overlaps || current.atomic || !current.hints.collective_buffering).into(),
        buffer_size: current.hints.buffer_size,
        aggregators: current.hints.aggregators,
        small_piece: SMALL_PIECE.get() as usize,
    }
}

/// Whether the pieces are small and those of different ranks interleave.
fn pays_off(summaries: &[Summary]) -> bool {
    let mut active: Vec<_> = summaries.iter().filter(|summary| summary.bytes > 0).collect();
    active.sort_by_key(|summary| summary.start);
    let total = |field: fn(&Summary) -> usize| active.iter().map(|summary| field(summary) as u128).sum::<u128>();
    let (bytes, pieces) = (total(|summary| summary.bytes), total(|summary| summary.pieces));
    summaries.iter().all(|summary| summary.declines == 0)
        && pieces > active.len() as u128
        && bytes < pieces * summaries[0].small_piece as u128
        && active.windows(2).any(|pair| pair[1].start < pair[0].end)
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
    workspace: Workspace,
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
    async fn run(&mut self, direction: Direction, mut cutter: Cutter, mut memory: Memory) -> Result<usize> {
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

    fn next_round(&self, cutter: &mut Cutter) -> Option<Vec<Share>> {
        const BLOCK: usize = 4096;
        let Summary { buffer_size, aggregators, .. } = self.summaries[0];
        let active = || self.summaries.iter().filter(|summary| summary.start < summary.end);
        // Two aggregators that share no block of the file do not contend for it.
        let alignment = if buffer_size.is_multiple_of(BLOCK) { BLOCK } else { 1 };
        let origin = active().map(|summary| summary.start).min()? / alignment * alignment;
        let end = active().map(|summary| summary.end).max()?;
        let width = (end - origin).div_ceil(aggregators).next_multiple_of(alignment).min(buffer_size);
        let mut cut = 0;
        let share = |(index, start): (usize, usize)| {
            let window = start..end.min(start + width);
            let strips = cutter.take_before(window.end);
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
        if let Some(share) = self.own(shares) {
            self.assemble(share, &data[share.data.clone()]).await?;
        }
        // The others may need our help to get their data, and cannot have it while we are in the kernel.
        finish_all(reports.into_iter().chain(sends.into_iter().flatten())).await?;
        if let (Some(share), Ok(())) = (self.own(shares), &self.outcome) {
            let Workspace { window, coverage, .. } = &self.workspace;
            let descriptor = &self.file.descriptor;
            self.outcome = descriptor.coherently(share.window.clone(), Direction::Write, || {
                coverage.runs().try_for_each(|run| descriptor.write(share.window.start + run.start, &window[run]))
            });
        }
        Ok(data.len())
    }

    /// Puts every rank's pieces into this rank's window.
    async fn assemble(&mut self, share: &Share, own_data: &[u8]) -> Result<()> {
        let clients = self.clients(share).await?;
        let Workspace { window, packed_pieces, coverage } = &mut self.workspace;
        let window = at_least(window, share.window.len());
        coverage.reset(window.len());
        let mut scatter = |strips: &[Strip], mut data: &[u8]| {
            layout::pieces(strips).for_each(|piece| {
                let place = piece.start - share.window.start..piece.end - share.window.start;
                window[place.clone()].copy_from_slice(data.split_off(..piece.len()).expect("data for every piece"));
                coverage.mark(place);
            });
        };
        scatter(&share.strips, own_data);
        for (rank, strips) in clients {
            let packed_pieces = at_least(packed_pieces, layout::bytes(&strips));
            // SAFETY: the packed pieces are left alone until the transfer has ended.
            let receive = self.teams[1].receive(rank, unsafe { lend(&raw mut *packed_pieces) });
            receive.await?;
            scatter(&strips, packed_pieces);
        }
        Ok(())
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
        let Workspace { window, packed_pieces, .. } = &mut self.workspace;
        let descriptor = &self.file.descriptor;
        let read = || descriptor.read(wanted.start, at_least(window, wanted.len()));
        let present = descriptor.coherently(wanted.clone(), Direction::Read, read).unwrap_or_else(|error| {
            self.outcome = self.outcome.clone().and(Err(error));
            0
        });
        let gather = |strips: &[Strip], out: &mut [u8]| {
            layout::gather(layout::pieces(strips), wanted.start, &window[..present], out)
        };
        for (rank, strips) in clients {
            let got = gather(&strips, at_least(packed_pieces, layout::bytes(&strips)));
            self.teams[1].send_slice(rank, &packed_pieces[..got]).await?;
        }
        Ok(gather(&share.strips, own_room))
    }
}
