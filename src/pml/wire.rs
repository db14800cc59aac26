//! The frames that PMLs exchange, and their encoding. Each side names an operation by the key in its owner's table, so
//! a frame for an operation that has ended finds nothing.

use bytemuck::{Pod, Zeroable};
use ferrule_btl::{Frame, Header};

use crate::{Context, Envelope, OperationId};

/// The terms of a rendezvous.
#[derive(Clone, Copy, Pod, Zeroable, serde::Serialize, serde::Deserialize)]
#[repr(C)]
pub(crate) struct Offer {
    pub(crate) len: u64,
    /// Where the receiver may read the data for itself, or 0.
    pub(crate) address: u64,
    pub(crate) send: OperationId,
    /// Nonzero if the sender may be away from MPI. It then keeps the data in place until it hears `Finished`.
    pub(crate) may_leave: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Packet {
    /// A whole message, in the payload.
    Eager(Envelope),
    /// An eager message whose length is in the payload and whose data follows in `Continuation`s.
    Opening(Envelope),
    Continuation,
    /// A rendezvous, with an [`Offer`] in the payload.
    Offer(Envelope),
    /// The receiver wants the first `len` bytes of an offer.
    Accept {
        send: OperationId,
        receive: OperationId,
        len: u64,
    },
    /// The receiver wants them put straight into its buffer, under the transport's `key`.
    Put {
        send: OperationId,
        key: u32,
        len: u64,
    },
    /// The next bytes of an accepted offer.
    Data {
        receive: OperationId,
    },
    /// The receiver has all that it wants of an offer.
    Finished {
        send: OperationId,
    },
    /// Withdraw the offer, if no receive has matched it.
    Cancel {
        send: OperationId,
    },
    /// The same, because its context is banned: by a revocation, or else by a failure.
    Retract {
        send: OperationId,
        revoked: bool,
    },
    Cancelled {
        send: OperationId,
    },
    /// Whether the receiver holds too much unexpected data to take more eager messages.
    Throttle(bool),
    /// A piece of a [notice](crate::notice), in the payload.
    Notice {
        last: bool,
    },
}

const EAGER: u8 = 0;

impl Packet {
    #[inline(always)]
    pub(crate) fn header(self) -> Header {
        let addressed = |envelope: Envelope| {
            [envelope.context.0, u64::from(envelope.source as u32) | u64::from(envelope.tag as u32) << 32]
        };
        let (kind, words) = match self {
            Packet::Eager(envelope) => (EAGER, addressed(envelope)),
            Packet::Opening(envelope) => (1, addressed(envelope)),
            Packet::Continuation => (2, [0; 2]),
            Packet::Offer(envelope) => (3, addressed(envelope)),
            Packet::Accept { send, receive, len } => (4, [u64::from(send.0) | u64::from(receive.0) << 32, len]),
            Packet::Data { receive } => (5, [receive.0.into(), 0]),
            Packet::Finished { send } => (6, [send.0.into(), 0]),
            Packet::Cancel { send } => (7, [send.0.into(), 0]),
            Packet::Cancelled { send } => (8, [send.0.into(), 0]),
            Packet::Put { send, key, len } => (10, [u64::from(send.0) | u64::from(key) << 32, len]),
            Packet::Retract { send, revoked } => (12, [send.0.into(), revoked.into()]),
            Packet::Notice { last } => (11, [last.into(), 0]),
            Packet::Throttle(on) => (9, [on.into(), 0]),
        };
        Header { kind, words }
    }

    /// The envelope of an `Eager` frame.
    #[inline(always)]
    pub(crate) fn eager(frame: Frame<'_>) -> Option<Envelope> {
        (frame.header.kind == EAGER).then(|| envelope_in(frame.header))
    }

    pub(crate) fn decode(header: Header) -> Option<Self> {
        let [first, second] = header.words;
        let operation = OperationId(first as u32);
        Some(match header.kind {
            EAGER => Packet::Eager(envelope_in(header)),
            1 => Packet::Opening(envelope_in(header)),
            2 => Packet::Continuation,
            3 => Packet::Offer(envelope_in(header)),
            4 => Packet::Accept { send: operation, receive: OperationId((first >> 32) as u32), len: second },
            5 => Packet::Data { receive: operation },
            6 => Packet::Finished { send: operation },
            7 => Packet::Cancel { send: operation },
            8 => Packet::Cancelled { send: operation },
            9 => Packet::Throttle(first != 0),
            10 => Packet::Put { send: operation, key: (first >> 32) as u32, len: second },
            11 => Packet::Notice { last: first != 0 },
            12 => Packet::Retract { send: operation, revoked: second != 0 },
            _ => return None,
        })
    }
}

#[inline(always)]
fn envelope_in(Header { words: [context, rest], .. }: Header) -> Envelope {
    Envelope { context: Context(context), source: rest as i32, tag: (rest >> 32) as i32 }
}
