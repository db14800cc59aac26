//! Two transports in one process, and strangers, all on loopback.

use std::io::{Read, Write};
use std::time::Instant;

use super::*;
use crate::{Flow, Frame};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Collected(Vec<(Peer, Header, Vec<u8>)>);

impl Sink for Collected {
    fn deliver(&mut self, from: Peer, frame: Frame<'_>) -> Flow {
        self.0.push((from, frame.header, frame.payload.to_vec()));
        Flow::Continue
    }

    fn transferred(&mut self, _: u32) {
        unreachable!("TCP frames everything");
    }
}

fn start(rank: u64) -> Tcp {
    Tcp::start(ProcessName { job: 1, rank }, false, Waker::of_no_one()).unwrap()
}

fn address_of(tcp: &Tcp) -> SocketAddr {
    SocketAddr::new(Ipv4Addr::LOCALHOST.into(), tcp.contact.port)
}

fn connect(from: &mut Tcp, to: &Tcp) {
    let mut card = Card::default();
    to.describe(&mut card);
    from.connect(Peer(to.me.rank as u32), &card).unwrap();
}

fn receive(tcp: &mut Tcp, count: usize) -> Result<Collected, Broken> {
    let (mut collected, mut processes, start) = (Collected::default(), Processes::new(1, 2), Instant::now());
    while collected.0.len() < count {
        assert!(start.elapsed() < PATIENCE, "only {} of {count} frames came", collected.0.len());
        if !tcp.poll(&mut processes, &mut collected)? {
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
    let taken =
        (0..).take_while(|&number| sender.try_send(Peer(1), Header::default(), &&*payload(number)).is_ok()).count();
    let frames = receive(&mut receiver, taken).ok().unwrap().0;
    assert!(frames.iter().enumerate().all(|(number, frame)| frame.0 == Peer(0) && frame.2 == payload(number)));
}

#[test]
fn strangers_neither_get_in_nor_hold_up_a_peer() {
    let (mut sender, mut receiver) = (start(0), start(1));
    let _silent = TcpStream::connect(address_of(&receiver)).unwrap();
    for opening in [&b"GET / HTTP/1.0\r\n"[..], b"Ferrule1"] {
        let mut noisy = TcpStream::connect(address_of(&receiver)).unwrap();
        noisy.set_read_timeout(Some(PATIENCE)).unwrap();
        noisy.write_all(&[opening, &[0; 200]].concat()).unwrap();
        let ending = noisy.read_to_end(&mut Vec::new());
        assert!(ending.is_ok() || ending.unwrap_err().kind() == ErrorKind::ConnectionReset);
    }
    assert!(receiver.desk.admitted.is_empty());
    connect(&mut sender, &receiver);
    sender.try_send(Peer(1), Header::default(), &&b"hello"[..]).unwrap();
    assert_eq!(receive(&mut receiver, 1).ok().unwrap().0[0].2, b"hello");
}

#[test]
fn the_right_address_is_found_among_wrong_and_silent_ones() {
    let (callee, other) = (start(1), start(2));
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (me, key) = (ProcessName { job: 1, rank: 0 }, callee.contact.key);
    let addresses = [silent.local_addr().unwrap(), address_of(&other), address_of(&callee)];
    assert_eq!(greeting::dial(me, &addresses, &key, PATIENCE).unwrap().peer_addr().unwrap(), addresses[2]);

    let refusal = greeting::dial(me, &addresses[1..2], &key, PATIENCE).unwrap_err();
    assert_eq!(refusal, format!("{}: another program answered", addresses[1]));
    let refusal = greeting::dial(me, &addresses[..1], &key, Duration::from_secs(1)).unwrap_err();
    assert_eq!(refusal, format!("{}: no answer in 1 s (btl_tcp_connect_timeout)", addresses[0]));
}

#[test]
fn a_malformed_frame_is_an_error_that_names_its_sender() {
    let mut callee = start(1);
    let me = ProcessName { job: 1, rank: 0 };
    let mut socket = greeting::dial(me, &[address_of(&callee)], &callee.contact.key, PATIENCE).unwrap();
    socket.write_all(&[0xff; 64]).unwrap();
    let broken = receive(&mut callee, 1).err().unwrap();
    assert_eq!((broken.peer, broken.cause.as_str()), (Some(Peer(0)), "it sent a malformed frame"));
}
