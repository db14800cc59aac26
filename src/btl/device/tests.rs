//! The transport over a device whose every step the test decides.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ferrule_rte::{Peer, ProcessName, Processes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::frames::WINDOW;
use super::head::HEAD_LEN;
use super::hub::Hub;
use super::*;
use crate::network::NetworkSink;
use crate::{Flow, Frame, Full, Header, Transfer};

const OTHER: Peer = Peer(1);
const POOL: usize = 3;

#[derive(Default)]
struct MockNic {
    is_connecting: bool,
    /// The tokens of the sends that have not ended, and the bytes of all that were started.
    sending: Vec<usize>,
    sent: Vec<Vec<u8>>,
    receiving: Vec<usize>,
    /// One is reported at each poll.
    events: VecDeque<Event>,
    buffers: usize,
}

impl Device for Arc<Mutex<MockNic>> {
    fn port(&self) -> Port {
        Port { network: 1, bandwidth: 1, longest_message: 1000, address: vec![1] }
    }

    fn connect(&mut self, _: &[u8]) -> Result<Option<Remote>, String> {
        Ok(Some(Remote(0)))
    }

    unsafe fn post(&mut self, work: &Work) -> Result<bool, String> {
        let mut nic = self.lock().unwrap();
        match work.action {
            Action::Send(_) if nic.is_connecting => return Ok(false),
            Action::Send(_) => {
                nic.sending.push(work.token);
                // SAFETY: the caller keeps the memory.
                nic.sent.push(unsafe { std::slice::from_raw_parts(work.start as *const u8, work.len) }.to_vec());
            }
            Action::Receive { .. } => nic.receiving.push(work.token),
        }
        Ok(true)
    }

    fn expect_reuse(&mut self, _: &[u8]) {
        self.lock().unwrap().buffers += 1;
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        events.extend(self.lock().unwrap().events.pop_front());
    }
}

/// One rank of a job of two.
struct Rank {
    hub: Hub,
    nic: Arc<Mutex<MockNic>>,
    processes: Processes,
    delivered: Delivered,
}

#[derive(Default)]
struct Delivered(Vec<Vec<u8>>);

impl NetworkSink for Delivered {
    fn deliver(&mut self, _: Peer, _: u8, frame: Frame<'_>) -> Flow {
        self.0.push(frame.payload.to_vec());
        Flow::Continue
    }

    fn transferred(&mut self, _: Transfer) {
        unreachable!("these tests start no PUT");
    }
}

impl Rank {
    fn new(rank: u64, most_fragments: usize) -> Self {
        let (nic, for_self, for_host) = (Arc::<Mutex<MockNic>>::default(), false, false);
        let (eager_limit, longest_payload, shortest_put, posted_receives) = (100, 100, 101, 1);
        let settings = Settings {
            connect_timeout: None,
            eager_limit,
            longest_payload,
            shortest_put,
            posted_receives,
            most_fragments,
            for_self,
            for_host,
        };
        let mut hub = Hub::new(ProcessName { job: 1, rank }, vec![Box::new(Arc::clone(&nic))], settings);
        hub.links.entry(Peer(1 - rank as u32)).or_default().ports = vec![nic.port()];
        Self { hub, nic, processes: Processes::new(1, 2), delivered: Delivered::default() }
    }

    fn nic(&self) -> MutexGuard<'_, MockNic> {
        self.nic.lock().unwrap()
    }

    fn send(&mut self, byte: u8) -> Result<(), Full> {
        self.hub.try_send(OTHER, 0, Header::default(), &&[byte][..])
    }

    fn poll(&mut self) -> bool {
        self.hub.pump() | self.hub.deliver(&self.processes, &mut self.delivered)
    }

    /// Ends the sends that have started, and returns their bytes.
    fn finish_sends(&mut self) -> Vec<Vec<u8>> {
        let tokens = std::mem::take(&mut self.nic().sending);
        self.nic().events.extend(tokens.into_iter().map(|token| Event::Ended { token, outcome: Ok(0) }));
        while self.poll() {}
        std::mem::take(&mut self.nic().sent)
    }

    fn receive(&mut self, messages: impl IntoIterator<Item = Vec<u8>>) {
        self.nic().events.extend(messages.into_iter().map(Event::Unexpected));
        while self.poll() {}
    }
}

/// What rank 0 sends for the frames numbered up to `count`, after its introduction.
fn messages(count: u8) -> Vec<Vec<u8>> {
    let mut sender = Rank::new(0, usize::MAX);
    (0..count).for_each(|byte| sender.send(byte).unwrap());
    sender.finish_sends()
}

fn payloads(count: u8) -> Vec<Vec<u8>> {
    (0..count).map(|byte| vec![byte]).collect()
}

#[test]
fn a_flood_keeps_within_the_pool_and_needs_no_new_buffer() {
    let (mut sender, mut receiver) = (Rank::new(0, POOL), Rank::new(1, POOL));
    let (buffers, mut next) = (sender.nic().buffers, 0);
    for _ in 0..250 {
        while next < 250 && sender.send(next).is_ok() {
            next += 1;
        }
        assert!(sender.nic().sending.len() <= POOL);
        receiver.receive(sender.finish_sends());
        sender.receive(receiver.finish_sends());
    }
    assert_eq!((receiver.delivered.0, sender.nic().buffers), (payloads(250), buffers));
}

#[test]
fn a_sender_stops_a_window_ahead_of_its_reader() {
    let mut sender = Rank::new(0, usize::MAX);
    while sender.send(0).is_ok() {}
    assert_eq!((sender.finish_sends().len() as u64, sender.send(0)), (WINDOW, Err(Full)));
}

#[test]
fn a_rank_that_may_be_outlived_takes_no_frame_while_its_device_connects() {
    for dies_with_peers in [true, false] {
        let mut sender = Rank::new(0, POOL);
        (sender.hub.dies_with_peers, sender.nic.lock().unwrap().is_connecting) = (dies_with_peers, true);
        assert_eq!(sender.send(7).is_ok(), dies_with_peers);
        sender.nic().is_connecting = false;
        sender.poll();
        assert_eq!(sender.send(8), Ok(()));
        assert_eq!(sender.nic().sent.last().unwrap()[HEAD_LEN..], [8]);
    }
}

#[test]
fn a_dead_peer_that_never_answered_is_called_no_more() {
    let mut sender = Rank::new(0, POOL);
    sender.nic().is_connecting = true;
    sender.send(0).unwrap();
    sender.hub.forget(OTHER);
    sender.nic().is_connecting = false;
    sender.poll();
    assert!(sender.nic().sent.is_empty() && sender.hub.is_drained() && sender.hub.fragments_in_use == 0);
}

#[test]
fn a_peer_that_is_long_dead_is_heard_to_its_last_frame() {
    let mut receiver = Rank::new(1, POOL);
    receiver.nic().events.extend(messages(100).into_iter().map(Event::Unexpected));
    receiver.poll();
    while receiver.hub.may_hear_from(Peer(0), Duration::MAX) {
        receiver.poll();
    }
    assert_eq!(receiver.delivered.0, payloads(100));
}

#[test]
fn a_receive_that_fails_is_reported_and_posted_again() {
    let mut receiver = Rank::new(1, POOL);
    let token = receiver.nic().receiving.remove(0);
    receiver.nic().events.push_back(Event::Ended { token, outcome: Err("it was cut short".into()) });
    receiver.poll();
    assert_eq!(receiver.hub.broken.take().unwrap().cause, "it was cut short");
    assert_eq!(receiver.nic().receiving, [token]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn frames_come_out_in_order_however_they_arrive(shuffled in Just(messages(100)).prop_shuffle()) {
        let mut receiver = Rank::new(1, POOL);
        receiver.receive(shuffled);
        prop_assert_eq!(receiver.delivered.0, payloads(100));
    }

    /// The words are a head's: job, rank, number, kind, and the two of the header.
    #[test]
    fn noise_is_dropped_or_delivered_and_never_piles_up(
        noise in prop::collection::vec(
            (prop::collection::vec(prop_oneof![8 => 0..3u64, 2 => 4095..4099u64, 1 => any::<u64>()], 5..8), "[0-9a.,é]{0,9}"),
            0..200,
        ),
    ) {
        let bytes = |(words, text): &(Vec<u64>, String)| [bytemuck::cast_slice(words), text.as_bytes()].concat();
        let (mut receiver, noise) = (Rank::new(1, POOL), Vec::from_iter(noise.iter().map(bytes)));
        receiver.receive(noise.clone());
        for payload in &receiver.delivered.0 {
            prop_assert!(noise.iter().any(|message| message.get(HEAD_LEN..) == Some(payload)));
        }
        for link in receiver.hub.links.values() {
            prop_assert!(link.acknowledged <= link.sent);
            prop_assert!(link.early.keys().all(|number| (link.received + 1..=link.received + WINDOW).contains(number)));
        }
    }
}
