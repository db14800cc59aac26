//! Devices: network cards (NICs) whose libraries match messages on 64 bits. One transport,
//! [`DeviceNetwork`], runs over any of them, so a new device needs only [`Device`] and a row in `start_networks`.

mod contract;
mod frames;
mod head;
mod hub;
pub(crate) mod mx;
mod network;
pub(crate) mod ofi;
mod put;
mod rails;
#[cfg(all(test, not(loom)))]
mod tests;

use self::contract::{Action, CLASS_MASK, Device, Event, FRAME, PUT, Port, Remote, Settings, Work};
pub(crate) use self::network::DeviceNetwork;
