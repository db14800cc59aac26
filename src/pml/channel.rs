//! A process may have several PMLs, one for each *channel*, which share nothing that a message needs. Both ends of a message
//! use the same one, since its context names it. The key of an operation names it too.

use ferrule_sys::table::{self, Table};

use crate::{Context, OperationId};

pub use ferrule_btl::CHANNELS;

const CHANNEL_BITS: u32 = CHANNELS.ilog2();

/// The kind of key that names an operation of channel 0. The engine hands these keys out as request handles.
pub const OPERATION_KIND: u8 = 2;

/// The other channels' keys are of kind 0. Below that they have the channel, a bit that is set for an operation, and this
/// many bits of serial number.
const SERIAL_BITS: u32 = table::SERIAL_BITS - CHANNEL_BITS - 1;

impl Context {
    /// How many low bits are left by the channel.
    pub const BITS: u32 = u64::BITS - CHANNEL_BITS;

    #[inline(always)]
    pub fn channel(self) -> u8 {
        (self.0 >> Self::BITS) as u8
    }

    pub fn on_channel(self, channel: u8) -> Self {
        Self(self.0 & ((1 << Self::BITS) - 1) | u64::from(channel) << Self::BITS)
    }
}

/// A table for a channel's operations, or for its other requests. Channel 0 has the whole of `kind`.
pub fn request_table<T>(channel: u8, kind: u8) -> Table<T> {
    let prefix = table::prefix_of(0) | (u32::from(channel) << 1 | u32::from(kind == OPERATION_KIND)) << SERIAL_BITS;
    if channel == 0 { Table::new(kind) } else { Table::with_prefix(prefix, SERIAL_BITS) }
}

/// The channel of a key from such a table.
#[inline(always)]
pub fn channel_of_request(key: u32) -> u32 {
    if table::kind_of(key) == Some(0) { (key >> (SERIAL_BITS + 1)) % CHANNELS as u32 } else { 0 }
}

impl OperationId {
    /// `None` for a key that cannot be an operation's.
    #[inline(always)]
    pub fn from_key(key: u32) -> Option<Self> {
        let kind = table::kind_of(key)?;
        (kind == OPERATION_KIND || kind == 0 && key & 1 << SERIAL_BITS != 0).then_some(Self(key))
    }
}
