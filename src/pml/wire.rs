//! The frames that PMLs exchange, and their encoding. Each side names an operation by the key in its owner's table, so
//! a frame for an operation that has ended finds nothing.

use bytemuck::{Pod, Zeroable};
use ferrule_btl::{Frame, Header, Payload};

use crate::{Context, Envelope, OperationId};

/// A request to send: the terms of a rendezvous.
#[derive(Clone, Copy, Pod, Zeroable, serde::Serialize, serde::Deserialize)]
#[repr(C)]
pub(crate) struct Rts {
    pub(crate) len: u64,
    /// Where the receiver may read the data for itself, or 0.
    pub(crate) address: u64,
    pub(crate) send: OperationId,
    /// Nonzero if the sender may be away from MPI. It then keeps the data in place until it hears `Finished`.
    pub(crate) may_leave: u32,
}

/// The payload of a `Synchronous` frame.
#[derive(Clone, Copy)]
pub(crate) struct Keyed<P>(pub(crate) OperationId, pub(crate) P);

pub(crate) const KEY_LEN: usize = size_of::<OperationId>();

impl<P: Payload> Payload for Keyed<P> {
    fn size(&self) -> usize {
        KEY_LEN + self.1.size()
    }

    unsafe fn write(&self, to: *mut u8) {
        // SAFETY: the caller gives room for both parts.
        unsafe {
            self.1.write(to);
            to.add(self.1.size()).cast::<OperationId>().write_unaligned(self.0);
        }
    }
}

impl Rts {
    /// The terms and the data in the payload of a `Synchronous` frame.
    pub(crate) fn with_data(payload: &[u8]) -> (Self, &[u8]) {
        let (data, key) = payload.split_at(payload.len() - KEY_LEN);
        (Self { len: data.len() as u64, address: 0, send: bytemuck::pod_read_unaligned(key), may_leave: 0 }, data)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Packet {
    /// A whole message, in the payload.
    Eager(Envelope),
    /// An eager message whose length is in the payload and whose data follows in `Continuation`s.
    Opening(Envelope),
    Continuation,
    /// A rendezvous, with an [`Rts`] in the payload.
    Rts(Envelope),
    /// A rendezvous that needs only its `Finished`. The payload is all the data and then the send's key.
    Synchronous(Envelope),
    /// One of the first pieces of a rendezvous, which follow its RTS. They are dropped unless that is accepted before they come.
    Head,
    /// Clear to send: the receiver wants the first `len` bytes of a rendezvous.
    Cts {
        send: OperationId,
        receive: OperationId,
        len: u64,
        takes_head: bool,
    },
    /// The receiver wants them put straight into its buffer, under the transport's `key`.
    Put {
        send: OperationId,
        key: u32,
        len: u64,
    },
    /// The next bytes of an accepted rendezvous.
    Data {
        receive: OperationId,
    },
    /// The receiver has all that it wants of a rendezvous.
    Finished {
        send: OperationId,
    },
    /// Withdraw the RTS, if no receive has matched it.
    Cancel {
        send: OperationId,
    },
    /// The same, because its context was revoked, or else abandoned after a failure.
    Retract {
        send: OperationId,
        revoked: bool,
    },
    Cancelled {
        send: OperationId,
    },
    /// Whether the receiver holds too much unexpected data to take more eager messages.
    Throttle(bool),
    /// A piece of an [active message](crate::active_message), in the payload.
    ActiveMessage {
        last: bool,
    },
}

/// The first byte of a frame's header.
mod kind {
    pub(super) const EAGER: u8 = 0;
    pub(super) const OPENING: u8 = 1;
    pub(super) const CONTINUATION: u8 = 2;
    pub(super) const RTS: u8 = 3;
    pub(super) const CTS: u8 = 4;
    pub(super) const DATA: u8 = 5;
    pub(super) const FINISHED: u8 = 6;
    pub(super) const CANCEL: u8 = 7;
    pub(super) const CANCELLED: u8 = 8;
    pub(super) const THROTTLE: u8 = 9;
    pub(super) const PUT: u8 = 10;
    pub(super) const ACTIVE_MESSAGE: u8 = 11;
    pub(super) const RETRACT: u8 = 12;
    pub(super) const SYNCHRONOUS: u8 = 13;
    pub(super) const HEAD: u8 = 14;
}

impl Packet {
    #[inline(always)]
    pub(crate) fn header(self) -> Header {
        let addressed = |envelope: Envelope| {
            [envelope.context.0, u64::from(envelope.source as u32) | u64::from(envelope.tag as u32) << 32]
        };
        let (kind, words) = match self {
            Packet::Eager(envelope) => (kind::EAGER, addressed(envelope)),
            Packet::Opening(envelope) => (kind::OPENING, addressed(envelope)),
            Packet::Continuation => (kind::CONTINUATION, [0; 2]),
            Packet::Rts(envelope) => (kind::RTS, addressed(envelope)),
            Packet::Synchronous(envelope) => (kind::SYNCHRONOUS, addressed(envelope)),
            Packet::Head => (kind::HEAD, [0; 2]),
            Packet::Cts { send, receive, len, takes_head } => {
                (kind::CTS, [u64::from(send.0) | u64::from(receive.0) << 32, len | u64::from(takes_head) << 63])
            }
            Packet::Data { receive } => (kind::DATA, [receive.0.into(), 0]),
            Packet::Finished { send } => (kind::FINISHED, [send.0.into(), 0]),
            Packet::Cancel { send } => (kind::CANCEL, [send.0.into(), 0]),
            Packet::Cancelled { send } => (kind::CANCELLED, [send.0.into(), 0]),
            Packet::Put { send, key, len } => (kind::PUT, [u64::from(send.0) | u64::from(key) << 32, len]),
            Packet::Retract { send, revoked } => (kind::RETRACT, [send.0.into(), revoked.into()]),
            Packet::ActiveMessage { last } => (kind::ACTIVE_MESSAGE, [last.into(), 0]),
            Packet::Throttle(on) => (kind::THROTTLE, [on.into(), 0]),
        };
        Header { kind, words }
    }

    /// The envelope of an `Eager` frame.
    #[inline(always)]
    pub(crate) fn eager(frame: Frame<'_>) -> Option<Envelope> {
        (frame.header.kind == kind::EAGER).then(|| envelope_in(frame.header))
    }

    /// The envelope of a frame that holds a whole message, its data, and its send if that is synchronous.
    #[inline(always)]
    pub(crate) fn whole_message(frame: Frame<'_>) -> Option<(Envelope, &[u8], Option<OperationId>)> {
        let (data, send) = match frame.header.kind {
            kind::EAGER => (frame.payload, None),
            kind::SYNCHRONOUS => {
                let (data, key) = frame.payload.split_last_chunk::<KEY_LEN>()?;
                (data, Some(bytemuck::cast(*key)))
            }
            _ => return None,
        };
        Some((envelope_in(frame.header), data, send))
    }

    pub(crate) fn decode(header: Header) -> Option<Self> {
        let [first, second] = header.words;
        let operation = OperationId(first as u32);
        Some(match header.kind {
            kind::EAGER => Packet::Eager(envelope_in(header)),
            kind::OPENING => Packet::Opening(envelope_in(header)),
            kind::CONTINUATION => Packet::Continuation,
            kind::RTS => Packet::Rts(envelope_in(header)),
            kind::SYNCHRONOUS => Packet::Synchronous(envelope_in(header)),
            kind::HEAD => Packet::Head,
            kind::CTS => Packet::Cts {
                send: operation,
                receive: OperationId((first >> 32) as u32),
                len: second << 1 >> 1,
                takes_head: second >> 63 != 0,
            },
            kind::DATA => Packet::Data { receive: operation },
            kind::FINISHED => Packet::Finished { send: operation },
            kind::CANCEL => Packet::Cancel { send: operation },
            kind::CANCELLED => Packet::Cancelled { send: operation },
            kind::THROTTLE => Packet::Throttle(first != 0),
            kind::PUT => Packet::Put { send: operation, key: (first >> 32) as u32, len: second },
            kind::ACTIVE_MESSAGE => Packet::ActiveMessage { last: first != 0 },
            kind::RETRACT => Packet::Retract { send: operation, revoked: second != 0 },
            _ => return None,
        })
    }
}

#[inline(always)]
fn envelope_in(Header { words: [context, rest], .. }: Header) -> Envelope {
    Envelope { context: Context(context), source: rest as i32, tag: (rest >> 32) as i32 }
}
