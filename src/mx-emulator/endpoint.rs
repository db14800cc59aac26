//! An endpoint: its connections, MX's matching, and its requests. As in Open-MX, it moves only inside a call.

use std::collections::{HashMap, VecDeque};
use std::ffi::c_void;
use std::io;
use std::os::unix::net::UnixListener;

use slab::Slab;

use crate::config::Config;
use crate::types::*;
use crate::wire::{self, Inbound, Outbound, Segments};

/// A longer message would take several packets, and the unexpected handler is then shown no data.
const ONE_PACKET: usize = 8192;
/// Room for so many requests is made at the start, since MX allocates nothing for one.
const READY_REQUESTS: usize = 64;

struct Posted {
    request: usize,
    mask: u64,
    segments: Segments,
}

/// Where the packet that is arriving on a connection goes.
enum Landing {
    Receive(Posted),
    /// No receive with room for it was waiting when it began.
    Aside(Vec<u8>),
}

struct Message {
    source: Address,
    bits: u64,
    data: Vec<u8>,
}

pub struct Endpoint {
    pub(crate) address: Address,
    pub(crate) handler: Option<(UnexpectedHandler, usize)>,
    key: u32,
    config: &'static Config,
    listener: UnixListener,
    inbound: Vec<(Inbound, Option<Landing>)>,
    outbound: HashMap<Address, Outbound>,
    /// Requests to connect that await their answers. One that was lost has no socket.
    calls: Vec<(usize, Option<Outbound>)>,
    requests: Slab<Status>,
    posted: VecDeque<Posted>,
    unexpected: VecDeque<Message>,
    /// Requests that have ended and are being held back, and those that may be reported.
    late: Vec<usize>,
    ended: VecDeque<usize>,
    random: u64,
    connects: u64,
    sends: u64,
}

impl Endpoint {
    /// `numbers` are the endpoint numbers to try.
    pub(crate) fn open(
        config: &'static Config,
        nic: u64,
        mut numbers: impl Iterator<Item = u64>,
        key: u32,
    ) -> Option<Self> {
        let (address, listener) = numbers
            .find_map(|endpoint| Some((Address { nic, endpoint }, wire::listen(Address { nic, endpoint }).ok()?)))?;
        let (inbound, outbound, posted, unexpected) = Default::default();
        let random = config.reorder.unwrap_or(0);
        Some(Self {
            address,
            handler: None,
            key,
            config,
            listener,
            inbound,
            outbound,
            calls: Vec::new(),
            requests: Slab::with_capacity(READY_REQUESTS),
            posted,
            unexpected,
            late: Vec::with_capacity(READY_REQUESTS),
            ended: VecDeque::with_capacity(READY_REQUESTS),
            random,
            connects: 0,
            sends: 0,
        })
    }

    /// The request ends once the other endpoint has been polled.
    pub(crate) fn connect(&mut self, to: Address, key: u32, bits: u64, context: usize) -> usize {
        let request = self.requests.insert(Status { source: to, bits, context, ..Status::default() });
        self.connects += 1;
        match (self.connects > self.config.lost_connects).then(|| Outbound::call(self.address, to, key)).transpose() {
            Ok(call) => self.calls.push((request, call)),
            Err(_) => {
                self.requests[request].code = STATUS_ENDPOINT_CLOSED;
                self.late.push(request);
            }
        }
        request
    }

    /// Releases a request to connect that has had no answer, and says whether it was one.
    pub(crate) fn cancel(&mut self, request: usize) -> bool {
        let call = self.calls.extract_if(.., |(other, _)| *other == request).next();
        call.map(|_| self.requests.remove(request)).is_some()
    }

    fn hear_answers(&mut self) {
        self.calls.retain_mut(|(request, call)| {
            let status = &mut self.requests[*request];
            match call.as_mut().map_or(Ok(None), Outbound::answer) {
                Ok(None) => return true,
                Ok(Some(true)) => {
                    _ = self.outbound.entry(status.source).or_insert(call.take().expect("it has answered"))
                }
                Ok(Some(false)) => status.code = STATUS_BAD_KEY,
                Err(_) => status.code = STATUS_ENDPOINT_CLOSED,
            }
            self.late.push(*request);
            false
        });
    }

    /// # Safety
    /// The segments must be readable until the request ends.
    pub(crate) unsafe fn send(&mut self, segments: &[Segment], to: Address, bits: u64, context: usize) -> usize {
        let len = wire::length_of(segments) as u32;
        let request =
            self.requests.insert(Status { source: to, bits, message_len: len, transferred_len: len, context, code: 0 });
        self.sends += 1;
        match self.outbound.get_mut(&to).filter(|_| Some(self.sends) != self.config.failing_send) {
            // SAFETY: passed on from the caller.
            Some(outbound) => unsafe { outbound.push(bits, segments, request) },
            None => {
                self.requests[request].code = STATUS_UNREACHABLE;
                self.late.push(request);
            }
        }
        self.flush();
        request
    }

    /// # Safety
    /// The segments must be writable until the request ends.
    pub(crate) unsafe fn receive(&mut self, segments: &[Segment], bits: u64, mask: u64, context: usize) -> usize {
        let request = self.requests.insert(Status { bits, context, ..Status::default() });
        let posted = Posted { request, mask, segments: segments.into() };
        let waiting = self.unexpected.iter().position(|message| message.bits & mask == bits);
        match waiting.and_then(|position| self.unexpected.remove(position)) {
            Some(message) => self.fill(&posted, &message),
            None => self.posted.push_back(posted),
        }
        request
    }

    fn fill(&mut self, posted: &Posted, message: &Message) {
        let mut rest = message.data.as_slice();
        for segment in &posted.segments {
            let (part, after) = rest.split_at(rest.len().min(segment.len as usize));
            // SAFETY: `receive` requires the segment to be writable.
            unsafe { (segment.start as *mut u8).copy_from(part.as_ptr(), part.len()) };
            rest = after;
        }
        self.end_receive(posted, message.source, message.bits, message.data.len());
    }

    fn end_receive(&mut self, posted: &Posted, source: Address, bits: u64, len: usize) {
        let (status, taken) = (&mut self.requests[posted.request], len.min(wire::length_of(&posted.segments)));
        (status.source, status.bits, status.code) = (source, bits, if taken == len { 0 } else { STATUS_TRUNCATED });
        (status.message_len, status.transferred_len) = (len as u32, taken as u32);
        self.late.push(posted.request);
    }

    /// The position of the first receive that takes `bits`.
    fn matching(&self, bits: u64) -> Option<usize> {
        self.posted.iter().position(|posted| bits & posted.mask == self.requests[posted.request].bits)
    }

    fn arrive(&mut self, mut message: Message) {
        if let Some(posted) = self.matching(message.bits).and_then(|position| self.posted.remove(position)) {
            return self.fill(&posted, &message);
        }
        let len = message.data.len();
        let data = if len <= ONE_PACKET { message.data.as_mut_ptr().cast() } else { std::ptr::null_mut() };
        // SAFETY: the program registered the handler with this context.
        let consumed = |(handler, context): (UnexpectedHandler, usize)| unsafe {
            handler(context as *mut c_void, message.source, message.bits, len as u32, data) != 0
        };
        if !self.handler.is_some_and(consumed) {
            self.unexpected.push_back(message);
        }
    }

    fn flush(&mut self) {
        for outbound in self.outbound.values_mut() {
            outbound.flush(|request, has_gone| {
                self.requests[request].code = if has_gone { 0 } else { STATUS_UNREACHABLE };
                self.late.push(request);
            });
        }
    }

    /// Takes the packets that have come. An error means that the connection has ended.
    fn read(&mut self, inbound: &mut Inbound, landing: &mut Option<Landing>) -> io::Result<()> {
        while let Some(([first, second], len)) = inbound.head()? {
            let place = landing.get_or_insert_with(|| {
                let has_room =
                    |at: &usize| self.posted[*at].segments.first().is_some_and(|first| len <= first.len as usize);
                let position = inbound.source.and_then(|_| self.matching(first)).filter(has_room);
                position
                    .and_then(|at| self.posted.remove(at))
                    .map_or_else(|| Landing::Aside(vec![0; len]), Landing::Receive)
            });
            let start = match place {
                Landing::Receive(posted) => posted.segments[0].start,
                Landing::Aside(data) => data.as_mut_ptr() as usize,
            };
            // SAFETY: either place has room for the packet, and is kept until it has come.
            if !unsafe { inbound.body(&[Segment { start, len: len as u32 }]) }? {
                break;
            }
            match (landing.take().expect("it has been chosen"), inbound.source) {
                (Landing::Receive(posted), source) => self.end_receive(&posted, source.unwrap_or_default(), first, len),
                (Landing::Aside(data), Some(source)) => self.arrive(Message { source, bits: first, data }),
                (Landing::Aside(key), None) => {
                    let is_right = key == self.key.to_ne_bytes();
                    inbound.answer(is_right);
                    inbound.source = Some(Address { nic: first, endpoint: second });
                    is_right.then_some(()).ok_or(io::ErrorKind::PermissionDenied)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn progress(&mut self) {
        self.flush();
        let mut inbound = std::mem::take(&mut self.inbound);
        inbound.extend(std::iter::from_fn(|| Inbound::accept(&self.listener)).map(|inbound| (inbound, None)));
        inbound.retain_mut(|(inbound, landing)| {
            let is_open = self.read(inbound, landing).is_ok();
            // A receive whose sender has gone halfway waits for another message.
            if let Some(Landing::Receive(posted)) = landing.take_if(|_| !is_open) {
                self.posted.push_front(posted);
            }
            if !is_open {
                self.outbound.retain(|_, outbound| !outbound.is_spent());
            }
            is_open
        });
        self.inbound = inbound;
        self.hear_answers();
        if self.config.reorder.is_none() {
            return self.ended.extend(self.late.drain(..));
        }
        // Each round reports a random one first, and then holds the rest back one time in four.
        while !self.late.is_empty() {
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            self.ended.push_back(self.late.swap_remove((self.random >> 33) as usize % self.late.len()));
            if self.random >> 62 == 0 {
                break;
            }
        }
    }

    /// A request that has ended.
    pub(crate) fn peek(&mut self) -> Option<usize> {
        if self.ended.is_empty() {
            self.progress();
        }
        self.ended.front().copied()
    }

    /// Releases the request if it has ended.
    pub(crate) fn test(&mut self, request: usize) -> Result<Option<Status>, Code> {
        self.requests.get(request).ok_or(BAD_REQUEST)?;
        if self.ended.front() != Some(&request) {
            self.progress();
        }
        let position = self.ended.iter().position(|ended| *ended == request);
        Ok(position.and_then(|position| self.ended.remove(position)).map(|request| self.requests.remove(request)))
    }
}
