//! Two transports in one process, and unauthenticated callers, all on loopback.

use std::io::{ErrorKind, Read, Write};
use std::time::Instant;

use super::*;
use crate::{Flow, Frame};

const CHANNEL: u8 = 15;
const TIME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Collected(Vec<(Peer, Header, Vec<u8>)>, Vec<u32>);

impl NetworkSink for Collected {
    fn deliver(&mut self, from: Peer, channel: u8, frame: Frame<'_>) -> Flow {
        assert_eq!(channel, CHANNEL);
        self.0.push((from, frame.header, frame.payload.to_vec()));
        Flow::Continue
    }

    fn transferred(&mut self, transfer: Transfer) {
        self.1.push(transfer.token);
    }
}

fn start(rank: u64) -> Tcp {
    Tcp::start(ProcessName { job: 1, rank }, false, Waker::of_no_one()).unwrap()
}

fn address_of(tcp: &Tcp) -> SocketAddr {
    SocketAddr::new(Ipv4Addr::LOCALHOST.into(), tcp.contact.port)
}

fn begin_dial(from: &mut Tcp, to: &Tcp) -> Dial {
    let mut card = BusinessCard::default();
    to.describe(&mut card);
    from.begin_dial(Peer(to.me.rank as u32), &card).unwrap()
}

fn connect(from: &mut Tcp, to: &Tcp) {
    let outcome = begin_dial(from, to)();
    from.end_dial(Peer(to.me.rank as u32), outcome).unwrap();
}

fn receive(tcp: &mut Tcp, count: usize) -> Result<Collected, Broken> {
    let (mut collected, processes, start) = (Collected::default(), Processes::new(1, 2), Instant::now());
    while collected.0.len() < count {
        assert!(start.elapsed() < TIME_LIMIT, "only {} of {count} frames came", collected.0.len());
        if !tcp.poll(&processes, &mut collected)? {
            std::thread::yield_now();
        }
    }
    Ok(collected)
}

#[test]
fn a_frame_that_a_full_socket_cut_short_arrives_with_no_further_call() {
    let (mut sender, mut receiver) = (start(0), start(1));
    connect(&mut sender, &receiver);
    let payload = |number: usize| vec![number as u8; MAX_PAYLOAD - number];
    let taken = (0..)
        .take_while(|&number| sender.try_send(Peer(1), CHANNEL, Header::default(), &&*payload(number)).is_ok())
        .count();
    let frames = receive(&mut receiver, taken).ok().unwrap().0;
    assert!(frames.iter().enumerate().all(|(number, frame)| frame.0 == Peer(0) && frame.2 == payload(number)));
}

#[test]
fn unauthenticated_callers_neither_get_in_nor_hold_up_a_peer() {
    let (mut sender, mut receiver) = (start(0), start(1));
    let _silent = TcpStream::connect(address_of(&receiver)).unwrap();
    for opening in [&b"GET / HTTP/1.0\r\n"[..], b"Ferrule1"] {
        let mut noisy = TcpStream::connect(address_of(&receiver)).unwrap();
        noisy.set_read_timeout(Some(TIME_LIMIT)).unwrap();
        noisy.write_all(&[opening, &[0; 200]].concat()).unwrap();
        let ending = noisy.read_to_end(&mut Vec::new());
        assert!(ending.is_ok() || ending.unwrap_err().kind() == ErrorKind::ConnectionReset);
    }
    assert!(receiver.shared.admitted.is_empty());
    connect(&mut sender, &receiver);
    sender.try_send(Peer(1), CHANNEL, Header::default(), &&b"hello"[..]).unwrap();
    assert_eq!(receive(&mut receiver, 1).ok().unwrap().0[0].2, b"hello");
}

#[test]
fn the_right_address_is_found_among_wrong_and_silent_ones() {
    let (callee, other) = (start(1), start(2));
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (me, key) = (ProcessName { job: 1, rank: 0 }, callee.contact.key);
    let addresses = [silent.local_addr().unwrap(), address_of(&other), address_of(&callee)];
    assert_eq!(
        handshake::dial(me, Purpose::Frames, &addresses, &key, TIME_LIMIT).unwrap().peer_addr().unwrap(),
        addresses[2]
    );

    let refusal = handshake::dial(me, Purpose::Frames, &addresses[1..2], &key, TIME_LIMIT).unwrap_err();
    assert_eq!(refusal, format!("{}: another program answered", addresses[1]));
    let refusal = handshake::dial(me, Purpose::Frames, &addresses[..1], &key, Duration::from_secs(1)).unwrap_err();
    assert_eq!(refusal, format!("{}: no answer in 1 s (btl_tcp_connect_timeout)", addresses[0]));
}

#[test]
fn a_malformed_frame_is_an_error_that_names_its_sender() {
    let mut callee = start(1);
    let me = ProcessName { job: 1, rank: 0 };
    let mut socket =
        handshake::dial(me, Purpose::Frames, &[address_of(&callee)], &callee.contact.key, TIME_LIMIT).unwrap();
    socket.write_all(&[0xff; 64]).unwrap();
    let broken = receive(&mut callee, 1).err().unwrap();
    assert_eq!((broken.peer, broken.cause.as_str()), (Some(Peer(0)), "it sent a malformed frame"));
}

fn send_numbers(tcp: &mut Tcp, to: u32, numbers: std::ops::Range<u8>) {
    numbers.for_each(|number| tcp.try_send(Peer(to), CHANNEL, Header::default(), &&[number][..]).unwrap());
}

fn numbers(tcp: &mut Tcp, count: usize) -> Vec<u8> {
    receive(tcp, count).ok().unwrap().0.into_iter().flat_map(|frame| frame.2).collect()
}

#[test]
fn the_end_of_a_burst_arrives_with_no_further_call() {
    let (mut sender, mut receiver) = (start(0), start(1));
    connect(&mut sender, &receiver);
    for _ in 0..20 {
        send_numbers(&mut sender, 1, 0..200);
        assert_eq!(numbers(&mut receiver, 200), Vec::from_iter(0..200));
    }
}

#[test]
fn peers_that_call_each_other_keep_one_connection_and_the_order_of_frames() {
    let (mut lower, mut higher) = (start(0), start(1));
    connect(&mut lower, &higher);
    connect(&mut higher, &lower);
    send_numbers(&mut higher, 0, 0..5);
    send_numbers(&mut lower, 1, 0..1);
    assert_eq!(numbers(&mut higher, 1), [0]);
    send_numbers(&mut higher, 0, 5..10);
    // The connection that it dialled is read first, and has the later frames.
    assert_eq!(numbers(&mut lower, 10), Vec::from_iter(0..10));
    assert_eq!(lower.connections.wires().count(), 1);
    send_numbers(&mut lower, 1, 1..2);
    assert_eq!(numbers(&mut higher, 1), [1]);
}

#[test]
fn a_call_that_comes_while_we_dial_is_used_whether_or_not_ours_succeeds() {
    for succeeds in [true, false] {
        let (mut lower, mut higher) = (start(0), start(1));
        let dial = begin_dial(&mut higher, &lower);
        connect(&mut lower, &higher);
        send_numbers(&mut lower, 1, 0..1);
        assert_eq!(numbers(&mut higher, 1), [0]);
        higher.end_dial(Peer(0), if succeeds { dial() } else { Err("no answer".into()) }).unwrap();
        send_numbers(&mut higher, 0, 0..5);
        assert_eq!(numbers(&mut lower, 5), Vec::from_iter(0..5));
        assert_eq!(lower.connections.wires().count(), 1);
    }
}

#[test]
fn frames_pass_between_the_pieces_of_a_put() {
    let (mut sender, mut receiver) = (start(0), start(1));
    connect(&mut sender, &receiver);
    let data: Vec<_> = (0..40_000_001u32).map(|index| (index % 251) as u8).collect();
    let mut landed = vec![0; data.len()];
    let transfer = |peer, start: *const u8, token| Transfer {
        peer,
        start: start as usize,
        len: data.len(),
        channel: CHANNEL,
        token,
    };
    // SAFETY: both vectors outlive the transfer.
    unsafe {
        let key = receiver.expose(transfer(Peer(0), landed.as_mut_ptr(), 7)).unwrap();
        sender.put(transfer(Peer(1), data.as_ptr(), 8), key);
    }
    let (mut sent, mut received, processes) = (Collected::default(), Collected::default(), Processes::new(1, 2));
    assert!(sender.poll(&processes, &mut sent).is_ok());
    send_numbers(&mut sender, 1, 0..1);
    let start = Instant::now();
    while received.1.is_empty() || sent.1.is_empty() {
        assert!(start.elapsed() < TIME_LIMIT && (sent.1.is_empty() || received.0.len() == 1));
        assert!(sender.poll(&processes, &mut sent).is_ok() && receiver.poll(&processes, &mut received).is_ok());
    }
    assert!((sent.1, received.1) == (vec![8], vec![7]) && landed == data && sender.is_drained());
}

#[test]
fn a_piece_that_is_not_within_an_exposed_buffer_is_an_error() {
    for (rank, key, offset, len) in [(0, 1, 0, 1), (0, 0, SHORTEST_PUT, 1), (0, 0, usize::MAX, 2), (2, 0, 0, 1)] {
        let (mut callee, mut buffer) = (start(1), vec![0u8; SHORTEST_PUT]);
        let transfer = Transfer {
            peer: Peer(0),
            start: buffer.as_mut_ptr() as usize,
            len: buffer.len(),
            channel: CHANNEL,
            token: 0,
        };
        // SAFETY: the transport is not polled after the vector has gone.
        assert_eq!(unsafe { callee.expose(transfer) }, Some(0));
        let (me, address) = (ProcessName { job: 1, rank }, address_of(&callee));
        let mut socket = handshake::dial(me, Purpose::Stripe, &[address], &callee.contact.key, TIME_LIMIT).unwrap();
        socket.write_all(&[bytemuck::bytes_of(&Head::piece(key, offset, len)), &[1, 1]].concat()).unwrap();
        assert_eq!(receive(&mut callee, 1).err().unwrap().cause, "it sent a malformed frame");
        assert!(buffer.iter().all(|byte| *byte == 0));
    }
}
