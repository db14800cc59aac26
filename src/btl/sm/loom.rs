//! The ring and the sleep protocol under every interleaving that `loom` can make. A lost wake-up shows as a deadlock,
//! and a slot or payload area that is reused too early as a data race.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;

use ::loom::cell::UnsafeCell;
use ::loom::sync::Arc;
use ::loom::thread;

use super::cells::{Cells, Row};
use super::doorbell::{Bell, Doorbell};
use super::ring::{Consumer, Producer, Ring, RingView, Watch};
use crate::{Header, Payload};
use ferrule_sys::sync::fence;

const AREA: usize = 512;

#[repr(C)]
struct Pair {
    ring: Ring,
    area: std::cell::UnsafeCell<[u8; AREA]>,
    /// Stands for each line of the payload area, whose plain bytes `loom` cannot see.
    lines: [UnsafeCell<()>; AREA / 64],
    receiver: Doorbell,
    sender: Doorbell,
}

// SAFETY: the ring orders all access, which is what these tests check.
unsafe impl Sync for Pair {}

impl Pair {
    fn new() -> (Arc<Self>, Producer, Consumer) {
        let (area, lines) = ([0; AREA].into(), std::array::from_fn(|_| UnsafeCell::new(())));
        let (receiver, sender) = (Doorbell::default(), Doorbell::default());
        let pair = Arc::new(Self { ring: Ring::model(), area, lines, receiver, sender });
        assert_eq!(pair.receiver.claim(), 0);
        // SAFETY: both threads hold the pair for as long as they use their end.
        let view = unsafe { RingView::new(NonNull::from(&pair.ring), pair.area.get().cast(), AREA as u32) };
        (pair, Producer::new(view), Consumer::new(view))
    }

    fn lines_at(&self, address: *const u8, len: usize) -> &[UnsafeCell<()>] {
        match (address as usize).wrapping_sub(self.area.get() as usize) {
            offset @ 0..AREA => &self.lines[offset / 64..(offset + len).div_ceil(64)],
            _ => &[],
        }
    }

    fn push(&self, producer: &mut Producer, number: u8, len: usize) -> bool {
        self.push_with(producer, &mut Cells::default(), number, len)
    }

    fn push_with(&self, producer: &mut Producer, cells: &mut Cells, number: u8, len: usize) -> bool {
        producer
            .try_push(Header { kind: number, words: [number.into(); 2] }, Filler(self, number, len), || cells)
            .is_ok()
    }

    fn pop(&self, consumer: &mut Consumer, number: u8, len: usize) -> bool {
        self.pop_with(consumer, &mut Cells::default(), number, len)
    }

    fn pop_with(&self, consumer: &mut Consumer, cells: &mut Cells, number: u8, len: usize) -> bool {
        let taken = consumer.take(
            || cells,
            |frame| {
                self.lines_at(frame.payload.as_ptr(), len).iter().for_each(|line| line.with(|_| ()));
                assert_eq!(frame.header, Header { kind: number, words: [number.into(); 2] });
                assert_eq!(frame.payload, vec![number; len]);
                Some(())
            },
        );
        if consumer.return_room() {
            self.sender.wake();
        }
        taken.is_some()
    }
}

#[derive(Clone, Copy)]
struct Filler<'a>(&'a Pair, u8, usize);

impl Payload for Filler<'_> {
    fn size(&self) -> usize {
        self.2
    }

    unsafe fn write(&self, to: *mut u8) {
        self.0.lines_at(to, self.2).iter().for_each(|line| line.with_mut(|_| ()));
        // SAFETY: the caller gives room for the payload.
        unsafe { to.write_bytes(self.1, self.2) };
    }
}

fn explore(preemptions: usize, test: impl Fn() + Sync + Send + 'static) {
    let mut builder = ::loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(test);
}

#[test]
fn frames_arrive_whole_and_in_order_while_slots_and_area_wrap() {
    const LENGTHS: [usize; 6] = [128, 128, 8, 128, 64, 128];
    explore(2, || {
        let (pair, mut producer, mut consumer) = Pair::new();
        let theirs = Arc::clone(&pair);
        let sender = thread::spawn(move || {
            for (number, len) in (1..).zip(LENGTHS) {
                while !theirs.push(&mut producer, number, len) {
                    thread::yield_now();
                }
            }
        });
        for (number, len) in (1..).zip(LENGTHS) {
            while !pair.pop(&mut consumer, number, len) {
                thread::yield_now();
            }
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_reply_reuses_the_cell_of_its_request_only_after_that_is_read() {
    explore(3, || {
        let ((there, mut request_out, mut request_in), (back, mut reply_out, mut reply_in)) =
            (Pair::new(), Pair::new());
        // The payload area is unused here, so its memory serves as the cells.
        let row = Row { start: there.area.get() as usize, cell_len: 128 };
        let (theirs, keep) = (Arc::clone(&there), Arc::clone(&back));
        let server = thread::spawn(move || {
            let mut cells = Cells::default();
            cells.add_inbound(row);
            while !theirs.pop_with(&mut request_in, &mut cells, 1, 128) {
                thread::yield_now();
            }
            assert!(theirs.push_with(&mut reply_out, &mut cells, 2, 100));
            assert!(cells.give(1, true).is_none());
            drop(keep);
        });
        let mut cells = Cells::default();
        cells.add_outbound(row, true);
        assert!(there.push_with(&mut request_out, &mut cells, 1, 128));
        while !there.pop_with(&mut reply_in, &mut cells, 2, 100) {
            thread::yield_now();
        }
        assert_eq!(std::iter::from_fn(|| cells.give(128, true)).count(), 4);
        server.join().unwrap();
    });
}

#[test]
fn a_receiver_that_stops_watching_and_sleeps_misses_no_frame() {
    stop_watching_and_sleep(Watch::WithHeavyFence);
}

#[test]
fn a_receiver_with_no_heavy_fence_misses_no_frame_either() {
    stop_watching_and_sleep(Watch::WithFullFence);
}

fn stop_watching_and_sleep(watch: Watch) {
    explore(3, move || {
        let (pair, mut producer, mut consumer) = Pair::new();
        consumer.set_watch(watch);
        let theirs = Arc::clone(&pair);
        let sender = thread::spawn(move || {
            for number in 1..=2 {
                assert!(theirs.push(&mut producer, number, 8));
                if !producer.is_watched(watch == Watch::WithHeavyFence) {
                    theirs.receiver.ring(Bell::of(0, 0));
                }
            }
        });
        consumer.set_watch(Watch::No);
        if watch == Watch::WithHeavyFence {
            fence(SeqCst);
        }
        let (mut number, mut active) = (1, true);
        while number <= 2 {
            let ticket = pair.receiver.arm();
            pair.receiver.take_rung(0, |_| active = true);
            if active && pair.pop(&mut consumer, number, 8) {
                number += 1;
            } else {
                active = false;
                pair.receiver.sleep(ticket, std::time::Duration::MAX);
            }
            pair.receiver.disarm();
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_sender_that_sleeps_for_room_is_woken() {
    explore(3, || {
        let (pair, mut producer, mut consumer) = Pair::new();
        assert!(pair.push(&mut producer, 1, 8) && pair.push(&mut producer, 2, 8));
        let theirs = Arc::clone(&pair);
        let receiver = thread::spawn(move || assert!(theirs.pop(&mut consumer, 1, 8)));
        loop {
            producer.set_starved(true);
            let ticket = pair.sender.arm();
            if pair.push(&mut producer, 3, 8) {
                break;
            }
            pair.sender.sleep(ticket, std::time::Duration::MAX);
        }
        receiver.join().unwrap();
    });
}

/// Each channel has a sender. The one thread that sleeps opens the second channel only after its first frame.
#[test]
fn a_sleeper_misses_no_frame_of_two_channels_that_share_its_doorbell() {
    explore(2, || {
        let ((first, first_out, first_in), (second, second_out, second_in)) = (Pair::new(), Pair::new());
        let doorbell = Arc::new(Doorbell::default());
        let send = |channel: u8, pair: &Arc<Pair>, mut producer: Producer| {
            let (pair, doorbell) = (Arc::clone(pair), Arc::clone(&doorbell));
            thread::spawn(move || {
                let inbox = doorbell.claim();
                assert!(pair.push(&mut producer, channel, 8));
                doorbell.ring(Bell::of(channel, inbox));
                inbox
            })
        };
        let senders = [send(0, &first, first_out), send(1, &second, second_out)];
        let receive = |channel: u8, pair: &Pair, mut consumer: Consumer| loop {
            let (ticket, mut rung) = (doorbell.arm(), None);
            doorbell.take_rung(channel, |inbox| assert!(rung.replace(inbox).is_none()));
            match rung {
                Some(inbox) => break pair.pop(&mut consumer, channel, 8).then_some(inbox),
                None => doorbell.sleep(ticket, std::time::Duration::MAX),
            }
            doorbell.disarm();
        };
        let rung = [receive(0, &first, first_in), receive(1, &second, second_in)];
        assert_eq!(rung, senders.map(|sender| sender.join().ok()));
    });
}
