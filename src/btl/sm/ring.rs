//! A FIFO of frames from one process to another: a ring of cache-line slots, and a payload area for those that do not
//! fit in a slot and find no cell. Every location has one writer at a time, and a frame becomes visible by a single
//! store.
//!
//! Both ends place payloads in that area by the same rule, so no offset travels. The producer seldom looks at how much has
//! been consumed, which keeps it off the consumer's cache lines.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use ferrule_sys::copy;

use super::cells::{CellId, Cells};
use super::copies::{self, Judge, Orders, Stamp};
use crate::{Frame, Full, Header, Payload};
use ferrule_sys::sync::{AtomicU32, AtomicU64, UnsafeCell, fence, light_fence};

const SLOTS: u32 = if cfg!(loom) { 2 } else { 256 };
const LINE: usize = 64;
const INLINE: usize = 40;
const STAMP: std::ops::Range<usize> = 4..4 + size_of::<Stamp>();
const IN_AREA: u8 = u8::MAX;
/// The pieces of a long message keep to the payload area's first half, which leaves more of the cache to the message
/// itself.
const IN_HALF_AREA: u8 = IN_AREA - 1;
/// The payload area was empty, and is used from its start again. So a pair touches only as many pages as it needs at once.
const AT_AREA_START: u8 = IN_AREA - 2;
/// The producer looks whether it is empty once in so many bytes.
const STRETCH: usize = if cfg!(test) { 256 } else { 32 << 10 };
/// Far enough ahead that the consumer is not polling the slot, and near enough that its prefetcher has not yet passed.
const LOOK_AHEAD: u32 = 3;

/// A starved producer is woken when this fraction of the slots or of the payload area is consumed. No payload is longer than that
/// fraction, so a producer whose frames have all been consumed always has room, even after skipping the end of the
/// area. The same holds in half the area for payloads of half that length.
const BATCHES: u32 = 4;

#[repr(C, align(64))]
struct Slot {
    /// One more than the frame's number. It shares the frame's cache line, so a short frame costs one transfer.
    sequence: AtomicU32,
    body: UnsafeCell<Body>,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Body {
    /// The payload's length, above the header's kind in the low byte.
    len_and_kind: u32,
    words: [u64; 2],
    /// A short payload. For a long one, the first byte is its first cell or its part of the payload area, and its stamp is at
    /// `STAMP`.
    inline: [u8; INLINE],
}

/// Processors fetch lines in pairs, so words with different writers are two lines apart.
#[cfg_attr(loom, derive(Default))]
#[repr(C, align(128))]
struct Apart<T>(T);

/// The shared part. All zeros is an empty ring.
#[repr(C)]
pub(super) struct Ring {
    /// Consumed frames in the low half and consumed bytes of the payload area in the high half, both wrapping.
    consumed: Apart<AtomicU64>,
    /// A [`Watch`].
    watched: Apart<AtomicU32>,
    /// Set while the producer sleeps, or is about to, for want of room.
    starved: Apart<AtomicU32>,
    /// How the consumer wants long payloads written.
    orders: Apart<AtomicU32>,
    slots: [Slot; SLOTS as usize],
}

/// Whether the consumer polls a ring of its own accord, so that the producer need not ring the doorbell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Watch {
    No,
    /// It issues a heavy fence when it stops.
    WithHeavyFence,
    /// It issues only a full fence, so the producer needs one too.
    WithFullFence,
}

/// How far one end has come. Both counts wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    frames: u32,
    bytes: u32,
}

/// One end's view of a ring and its payload area.
#[derive(Clone, Copy)]
pub(super) struct RingView {
    ring: NonNull<Ring>,
    area: *mut u8,
    area_len: u32,
}

// SAFETY: the memory is shared between processes, so it is fit to be shared between threads.
unsafe impl Send for RingView {}

impl RingView {
    /// # Safety
    /// The ring and `area_len` bytes at `area` must stay mapped while the view is used, by one producer and one
    /// consumer. `area_len` must be a power of two, and the payload area aligned to a cache line.
    pub(super) unsafe fn new(ring: NonNull<Ring>, area: *mut u8, area_len: u32) -> Self {
        Self { ring, area, area_len }
    }

    #[inline(always)]
    fn ring(&self) -> &Ring {
        // SAFETY: `new` requires the ring to stay mapped.
        unsafe { self.ring.as_ref() }
    }

    #[inline(always)]
    fn slot(&self, at: Position) -> &Slot {
        &self.ring().slots[(at.frames % SLOTS) as usize]
    }

    /// Where a payload lies that follows `bytes`, and the count after it. A payload never wraps round the area's end.
    #[inline(always)]
    fn place(&self, bytes: u32, len: usize, part: u8) -> (*mut u8, u32) {
        let (offset, room) = (bytes & (self.area_len - 1), len.next_multiple_of(LINE) as u32);
        let end = match part {
            AT_AREA_START => room,
            IN_HALF_AREA => self.area_len / 2,
            _ => self.area_len,
        };
        if offset + room <= end {
            (self.area.wrapping_add(offset as usize), bytes.wrapping_add(room))
        } else {
            (self.area, bytes.wrapping_add(self.area_len - offset + room))
        }
    }

    #[inline(always)]
    pub(super) fn max_payload(&self) -> usize {
        max_payload(self.area_len)
    }
}

pub(super) fn max_payload(area_len: u32) -> usize {
    (area_len / BATCHES) as usize
}

pub(super) struct Producer {
    pub(super) view: RingView,
    next: Position,
    /// What the consumer had consumed when we last looked.
    consumed: Position,
}

impl Producer {
    pub(super) fn new(view: RingView) -> Self {
        Self { view, next: Position::default(), consumed: Position::default() }
    }

    #[inline(always)]
    pub(super) fn try_push<'a>(
        &mut self,
        header: Header,
        payload: impl Payload + Copy,
        cells: impl FnOnce() -> &'a mut Cells,
    ) -> Result<(), Full> {
        let len = payload.size();
        if self.next.frames.wrapping_sub(self.consumed.frames) == SLOTS && !self.find_room(self.next.bytes) {
            return Err(Full);
        }
        if len > INLINE {
            self.write_long(payload, cells())?;
        }
        let slot = self.view.slot(self.next);
        // SAFETY: the consumer has returned this slot, and does not read its body until the sequence number changes.
        slot.body.with_mut(
            #[inline(always)]
            |body| unsafe {
                if len <= INLINE {
                    payload.write((&raw mut (*body).inline).cast());
                }
                (*body).len_and_kind = (len as u32) << 8 | u32::from(header.kind);
                (*body).words[0] = header.words[0];
                (*body).words[1] = header.words[1];
            },
        );
        let sequence = self.next.frames.wrapping_add(1);
        // The sequence number goes last: a sender killed before this store leaves a slot that no one reads.
        slot.sequence.store(sequence, Release);
        self.next.frames = sequence;
        // Stores complete in order, so in a stream each would otherwise wait for its own line in turn.
        copy::prepare_to_write(self.view.slot(Position { frames: sequence.wrapping_add(LOOK_AHEAD), bytes: 0 }));
        Ok(())
    }

    /// Also says in the next slot, which must be free, where the payload went.
    #[inline(never)]
    fn write_long(&mut self, payload: impl Payload, cells: &mut Cells) -> Result<(), Full> {
        // The pair's cells are together as long as a payload area, so a longer message would fill the cache with both.
        let outgrows_cells = payload.whole_size() > self.view.area_len as usize;
        let (to, place) = match if outgrows_cells { None } else { cells.give(payload.size(), payload.is_first()) } {
            Some((to, CellId(id))) => (to, id),
            None => self.take_area(&payload, outgrows_cells)?,
        };
        // SAFETY: the place is long enough, and ours until the frame is published. So is the slot's body.
        unsafe {
            let stamp = match payload.as_slice().filter(|bytes| bytes.len() >= copies::SHORTEST) {
                Some(bytes) => {
                    copies::write(Orders(self.view.ring().orders.0.load(Relaxed)), bytes, payload.whole_size(), to)
                }
                None => (payload.write(to), Stamp::default()).1,
            };
            self.view.slot(self.next).body.with_mut(|body| {
                let inline = &mut (*body).inline;
                inline[0] = place;
                inline[STAMP].copy_from_slice(bytemuck::bytes_of(&stamp));
            });
        }
        Ok(())
    }

    #[inline]
    fn take_area(&mut self, payload: &impl Payload, outgrows_cells: bool) -> Result<(*mut u8, u8), Full> {
        let len = payload.size();
        assert!(len <= self.view.max_payload());
        let ends_stretch = self.next.bytes as usize % STRETCH + payload.whole_size().next_multiple_of(LINE) >= STRETCH;
        let part = match outgrows_cells && len <= self.view.max_payload() / 2 {
            _ if payload.is_first() && ends_stretch && self.rewind() => AT_AREA_START,
            true => IN_HALF_AREA,
            false => IN_AREA,
        };
        let (to, end) = self.view.place(self.next.bytes, len, part);
        if end.wrapping_sub(self.consumed.bytes) > self.view.area_len && !self.find_room(end) {
            return Err(Full);
        }
        self.next.bytes = end;
        Ok((to, part))
    }

    /// Goes to the start of the payload area if that is empty, and says whether it was.
    fn rewind(&mut self) -> bool {
        self.read_consumed();
        let is_empty = self.consumed.bytes == self.next.bytes;
        if is_empty {
            self.next.bytes = self.next.bytes.wrapping_add(self.next.bytes.wrapping_neg() & (self.view.area_len - 1));
            self.consumed.bytes = self.next.bytes;
        }
        is_empty
    }

    fn read_consumed(&mut self) {
        let consumed = self.view.ring().consumed.0.load(Acquire);
        // Until the consumer reads on, it does not know of the bytes that `rewind` has skipped.
        let gain = ((consumed >> 32) as u32).wrapping_sub(self.consumed.bytes).cast_signed().max(0);
        self.consumed = Position { frames: consumed as u32, bytes: self.consumed.bytes.wrapping_add_signed(gain) };
    }

    /// Says whether there is a slot by now, and room in the payload area up to `end`.
    #[cold]
    fn find_room(&mut self, end: u32) -> bool {
        self.read_consumed();
        self.next.frames.wrapping_sub(self.consumed.frames) < SLOTS
            && end.wrapping_sub(self.consumed.bytes) <= self.view.area_len
    }

    /// Whether the consumer will find the frame just pushed without a doorbell. Pairs with the fence after
    /// [`Consumer::set_watch`]. `hears_heavy_fences` says whether another process's heavy fence reaches this one.
    #[inline(always)]
    pub(super) fn is_watched(&self, hears_heavy_fences: bool) -> bool {
        light_fence();
        self.view.ring().watched.0.load(Relaxed) == Watch::WithHeavyFence as u32 && hears_heavy_fences
            || self.is_watched_after_fence()
    }

    #[inline(never)]
    fn is_watched_after_fence(&self) -> bool {
        let is_watched = || self.view.ring().watched.0.load(Relaxed) != Watch::No as u32;
        is_watched() && {
            fence(SeqCst);
            is_watched()
        }
    }

    /// Asks to be woken when room is returned. A full fence must come between this and the last try before sleeping.
    pub(super) fn set_starved(&self, starved: bool) {
        self.view.ring().starved.0.store(starved.into(), Relaxed);
    }
}

pub(super) struct Consumer {
    view: RingView,
    next: Position,
    returned: Position,
    judge: Box<Judge>,
}

impl Consumer {
    pub(super) fn new(view: RingView) -> Self {
        Self { view, next: Position::default(), returned: Position::default(), judge: Box::default() }
    }

    #[inline(always)]
    pub(super) fn has_frame(&self) -> bool {
        self.view.slot(self.next).sequence.load(Acquire) == self.next.frames.wrapping_add(1)
    }

    /// Shows the next frame to `take`, and consumes it if that returns something. Call `return_room` afterwards.
    #[inline(always)]
    pub(super) fn take<'a, R>(
        &mut self,
        cells: impl FnOnce() -> &'a mut Cells,
        take: impl FnOnce(Frame<'_>) -> Option<R>,
    ) -> Option<R> {
        if !self.has_frame() {
            return None;
        }
        let body = self.view.slot(self.next).body.with(|body| body);
        // SAFETY: the sequence number published the body and its payload, which stay put until we return the room.
        let (len_and_kind, words, inline) = unsafe { ((*body).len_and_kind, (*body).words, &(*body).inline) };
        let (len, header) = ((len_and_kind >> 8) as usize, Header { kind: len_and_kind as u8, words });
        let (mut from, mut bytes, mut cell) = (inline.as_ptr(), self.next.bytes, None);
        if len > INLINE && inline[0] >= AT_AREA_START {
            assert!(len <= self.view.max_payload(), "a peer wrote a frame that is too long");
            let placed = self.view.place(bytes, len, inline[0]);
            (from, bytes) = (placed.0, placed.1);
        } else if len > INLINE {
            let (cells, id) = (cells(), CellId(inline[0]));
            let (address, count) = cells.arrived_in(id, len);
            (from, cell) = (address, Some((cells, id, count)));
        }
        // SAFETY: as above; the length has been checked against the place.
        let frame = Frame { header, payload: unsafe { std::slice::from_raw_parts(from, len) } };
        let reading = (len >= copies::SHORTEST).then(|| self.judge.begin(bytemuck::pod_read_unaligned(&inline[STAMP])));
        let result = take(frame)?;
        if let Some(orders) = reading.and_then(|reading| self.judge.end(reading, len)) {
            self.view.ring().orders.0.store(orders.0, Relaxed);
        }
        self.next = Position { frames: self.next.frames.wrapping_add(1), bytes };
        match cell {
            Some((cells, id, count)) => cells.keep(id, count),
            None if len > INLINE => self.show_consumed(),
            None => {}
        }
        Some(result)
    }

    /// Like [`Consumer::take`], but only for a frame that lies whole in its slot and after which no room is due. That
    /// leaves nothing to call, so the caller's values stay in registers.
    #[inline(always)]
    pub(super) fn take_short<R>(&mut self, take: impl FnOnce(Frame<'_>) -> Option<R>) -> Option<R> {
        let (slot, sequence) = (self.view.slot(self.next), self.next.frames.wrapping_add(1));
        if slot.sequence.load(Acquire) != sequence || self.slots_are_due(sequence) {
            return None;
        }
        // SAFETY: the sequence number published the body, which stays put until we return the room.
        let body = unsafe { &*slot.body.with(|body| body) };
        let header = Header { kind: body.len_and_kind as u8, words: body.words };
        let result = take(Frame { header, payload: body.inline.get(..(body.len_and_kind >> 8) as usize)? })?;
        self.next.frames = sequence;
        Some(result)
    }

    #[inline(always)]
    fn slots_are_due(&self, frames: u32) -> bool {
        frames.wrapping_sub(self.returned.frames) >= SLOTS.div_ceil(BATCHES)
    }

    /// Returns room if a batch is due, and says whether the producer must be woken for it.
    #[inline(always)]
    #[must_use]
    pub(super) fn return_room(&mut self) -> bool {
        let due = self.slots_are_due(self.next.frames)
            || self.next.bytes.wrapping_sub(self.returned.bytes) >= self.view.area_len / BATCHES;
        due && self.publish()
    }

    #[inline(always)]
    fn show_consumed(&self) {
        self.view.ring().consumed.0.store(u64::from(self.next.bytes) << 32 | u64::from(self.next.frames), Release);
    }

    #[cold]
    fn publish(&mut self) -> bool {
        self.returned = self.next;
        self.show_consumed();
        fence(SeqCst);
        self.view.ring().starved.0.load(Relaxed) != 0
    }

    /// After ending a watch, issue its fence and look at the ring once more: a producer may have missed the change.
    pub(super) fn set_watch(&self, watch: Watch) {
        self.view.ring().watched.0.store(watch as u32, Relaxed);
    }
}

#[cfg(loom)]
impl Ring {
    pub(super) fn model() -> Self {
        let body = Body { len_and_kind: 0, words: [0; 2], inline: [0; INLINE] };
        let slots = std::array::from_fn(|_| Slot { sequence: AtomicU32::new(0), body: UnsafeCell::new(body) });
        let (consumed, watched, starved, orders) = Default::default();
        Self { consumed, watched, starved, orders, slots }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const AREA: usize = 4096;

    /// Bytes of one value, from a message of the given length.
    #[derive(Clone, Copy)]
    struct Piece(u8, usize, usize);

    impl Payload for Piece {
        fn size(&self) -> usize {
            self.1
        }

        fn whole_size(&self) -> usize {
            self.2
        }

        unsafe fn write(&self, to: *mut u8) {
            // SAFETY: the caller gives room for the piece.
            unsafe { to.write_bytes(self.0, self.1) }
        }
    }

    #[test]
    fn a_consumer_that_keeps_up_leaves_most_of_the_area_untouched() {
        // SAFETY: all zeros is an empty ring.
        let (mut ring, mut area) = (unsafe { Box::<Ring>::new_zeroed().assume_init() }, vec![0; AREA]);
        // SAFETY: both outlive the two ends, which write only bytes to the payload area.
        let view = unsafe { RingView::new(NonNull::from(&mut *ring), area.as_mut_ptr(), AREA as u32) };
        let (mut producer, mut consumer, mut cells) = (Producer::new(view), Consumer::new(view), Cells::default());
        for len in (INLINE + 1..STRETCH).cycle().take(2000) {
            assert!(producer.try_push(Header { kind: 0, words: [0; 2] }, Piece(1, len, len), || &mut cells).is_ok());
            assert_eq!(
                consumer.take(|| unreachable!("there are no cells"), |frame| Some(frame.payload.len())),
                Some(len)
            );
            let _ = consumer.return_room();
        }
        assert!(area[2 * STRETCH..].iter().all(|byte| *byte == 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn payloads_arrive_whole_and_an_emptied_area_always_has_room(
            pieces in prop::collection::vec((1..=AREA / 4, prop_oneof![Just(0), Just(AREA), Just(2 * AREA)], 0..3), 0..200),
        ) {
            // SAFETY: all zeros is an empty ring.
            let (mut ring, mut area) = (unsafe { Box::<Ring>::new_zeroed().assume_init() }, vec![0; AREA]);
            // SAFETY: both outlive the two ends, which write only bytes to the payload area.
            let view = unsafe { RingView::new(NonNull::from(&mut *ring), area.as_mut_ptr(), AREA as u32) };
            let (mut producer, mut consumer) = (Producer::new(view), Consumer::new(view));
            let mut take = |Piece(value, len, _)| {
                let taken = consumer.take(|| unreachable!("there are no cells"), |frame| Some(frame.payload.to_vec()));
                assert_eq!(taken, Some(vec![value; len]));
                let _ = consumer.return_room();
            };
            let (mut sent, mut cells) = (VecDeque::new(), Cells::default());
            for (value, (len, whole, takes)) in (0..).zip(pieces) {
                let piece = Piece(value, len, whole);
                while producer.try_push(Header { kind: 0, words: [0; 2] }, piece, || &mut cells).is_err() {
                    take(sent.pop_front().expect("an empty ring is full"));
                }
                sent.push_back(piece);
                (0..takes / 2).filter_map(|_| sent.pop_front()).for_each(&mut take);
            }
            sent.into_iter().for_each(take);
        }
    }
}
