//! What the transport asks of a device.

use ferrule_sys::tunable::Tunable;

/// One endpoint on one NIC. Delivery is reliable, but work may end in any order. Calls never overlap.
pub(crate) trait Device: Send {
    fn port(&self) -> Port;

    /// `address` is from the port of a device of the same kind, whose process is being polled. It does not wait: `None`
    /// means that it must be called again after some polls.
    fn connect(&mut self, address: &[u8]) -> Result<Option<Remote>, String>;

    /// Starts work, or returns `false` if the device has no room for it now.
    ///
    /// # Safety
    /// The work's memory must stay valid and untouched until its [`Event::Ended`].
    unsafe fn post(&mut self, work: &Work) -> Result<bool, String>;

    /// Says that memory will be used again and again, and never freed before the device is.
    fn expect_reuse(&mut self, _memory: &[u8]) {}

    /// Drives the device, and adds what has happened to `events`.
    fn poll(&mut self, events: &mut Vec<Event>);
}

/// What a peer needs to know of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Port {
    /// Only devices on the same network reach each other.
    pub(crate) network: u32,
    /// In Mb/s.
    pub(crate) bandwidth: u32,
    pub(crate) longest_message: usize,
    pub(crate) address: Vec<u8>,
}

/// A device's own name for an endpoint that it has connected to.
#[derive(Clone, Copy)]
pub(crate) struct Remote(pub(crate) u64);

#[derive(Clone, Copy)]
pub(crate) struct Work {
    /// Comes back in the event.
    pub(crate) token: usize,
    pub(crate) start: usize,
    pub(crate) len: usize,
    /// Only the low 48 are used.
    pub(crate) bits: u64,
    pub(crate) action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Send(Remote),
    /// Takes a message from anyone whose bits equal the work's under `mask`.
    Receive {
        mask: u64,
    },
}

/// The low byte of a message's bits says what it is.
pub(super) const CLASS_MASK: u64 = 0xff;
pub(super) const FRAME: u64 = 1;
pub(super) const PUT: u64 = 2;

pub(crate) enum Event {
    /// The length is that of what was received.
    Ended { token: usize, outcome: Result<usize, String> },
    /// [`Device::connect`] has more to say.
    Answered,
    /// A message of the class [`FRAME`] that the device handed over with no receive.
    Unexpected(Vec<u8>),
}

/// How the transport is to use one kind of device.
pub(crate) struct Settings {
    pub(crate) eager_limit: usize,
    pub(crate) longest_payload: usize,
    /// A rendezvous at least this long goes straight into the receiver's buffer.
    pub(crate) shortest_put: usize,
    pub(crate) posted_receives: usize,
    pub(crate) most_fragments: usize,
    /// For a device that connects in the background: the seconds that the first frame to a peer may take.
    pub(crate) connect_timeout: Option<&'static Tunable>,
    /// Whether to use the device even for this process itself, and for others on its host.
    pub(crate) for_self: bool,
    pub(crate) for_host: bool,
}
