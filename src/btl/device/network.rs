//! The transport over devices, as a network.
//!
//! A device moves only while it is polled, and has nothing to sleep on. So while the program is away or asleep, a
//! thread polls for it, ever more rarely as nothing happens, and wakes it when something does. A PUT shows no sign of
//! life until it ends, so it is polled often throughout.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ferrule_rte::{BusinessCard, Peer, ProcessName, Processes};
use ferrule_sys::mutex::lock;

use super::hub::{Hub, Nic};
use super::{Device, Port, Settings, rails};
use crate::network::{Broken, Dial, Network, NetworkSink};
use crate::sm::Waker;
use crate::{Full, Header, Limits, Payload, Transfer, Transport};

const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(4);

struct Shared {
    hub: Mutex<Hub>,
    /// Tells the thread that the program is going to sleep.
    handover: Condvar,
    /// Whether the program has polled since the thread last looked.
    polled: AtomicBool,
    /// Whether no session is open.
    resting: AtomicBool,
    waker: Waker,
}

/// Every transport of this kind, and the process that made them, for [`close_at_exit`].
static STARTED: Mutex<Vec<Arc<Shared>>> = Mutex::new(Vec::new());
static OWNER: AtomicU32 = AtomicU32::new(0);

pub(crate) struct DeviceNetwork {
    transport: Transport,
    shared: Arc<Shared>,
}

impl DeviceNetwork {
    pub(crate) fn start(
        transport: Transport,
        me: ProcessName,
        (devices, settings): (Vec<Box<dyn Device>>, Settings),
        waker: Waker,
    ) -> Result<Self, String> {
        let hub = Mutex::new(Hub::new(me, devices, settings));
        let shared =
            Arc::new(Shared { hub, handover: Condvar::new(), polled: false.into(), resting: false.into(), waker });
        lock(&STARTED).push(Arc::clone(&shared));
        OWNER.store(std::process::id(), Relaxed);
        // SAFETY: the function takes no arguments, and this library is never unloaded.
        unsafe { libc::atexit(close_at_exit) };
        let theirs = Arc::clone(&shared);
        ferrule_sys::thread::spawn_quiet("ferrule-device", move || poll_in_background(&theirs))
            .map_err(|error| error.to_string())?;
        Ok(Self { transport, shared })
    }

    fn hub(&self) -> MutexGuard<'_, Hub> {
        lock(&self.shared.hub)
    }
}

fn poll_in_background(shared: &Shared) {
    let (mut hub, mut interval) = (lock(&shared.hub), SHORTEST_SLEEP);
    while OWNER.load(Relaxed) != 0 {
        let happened = !shared.polled.swap(false, Relaxed) && (hub.pump() | hub.check_deadlines());
        if happened {
            shared.waker.wake();
        }
        let is_busy = happened || !hub.puts.is_empty();
        let (guard, waited) = shared.handover.wait_timeout(hub, interval).unwrap_or_else(PoisonError::into_inner);
        (hub, interval) =
            (guard, if is_busy || !waited.timed_out() { SHORTEST_SLEEP } else { LONGEST_SLEEP.min(interval * 3 / 2) });
    }
}

/// Joins `peer`. On trial, it also waits until the first frame has arrived, and gives the peer up if it does not.
fn dial(shared: &Shared, peer: Peer, is_trial: bool) -> Result<(), String> {
    let (mut hub, mut interval) = (lock(&shared.hub), SHORTEST_SLEEP);
    loop {
        if hub.nics.is_empty() {
            return Err("this process is exiting".into());
        }
        if hub.pump() {
            shared.waker.wake();
        }
        if hub.join(peer)? && !(is_trial && hub.is_connecting(peer)) {
            break;
        }
        drop(hub);
        std::thread::sleep(interval);
        (hub, interval) = (lock(&shared.hub), LONGEST_SLEEP.min(interval * 9 / 8));
    }
    if !is_trial || hub.has_connected {
        return Ok(());
    }
    hub.forget(peer);
    hub.links.remove(&peer);
    hub.first_failure = Some(hub.silence());
    Err(hub.silence())
}

/// Runs before the device libraries' destructors. It stops the threads, and closes the devices unless a later exit
/// handler may still finalize MPI: some leave files behind otherwise.
extern "C" fn close_at_exit() {
    if OWNER.compare_exchange(std::process::id(), 0, Relaxed, Relaxed).is_ok() {
        for shared in lock(&STARTED).iter() {
            let mut hub = lock(&shared.hub);
            if shared.resting.load(Relaxed) {
                hub.nics.clear();
            }
        }
    }
}

impl Network for DeviceNetwork {
    fn transport(&self) -> Transport {
        self.transport
    }

    fn limits(&self) -> Limits {
        let Settings { eager_limit, longest_payload, .. } = self.hub().settings;
        Limits { eager: eager_limit, smallest_piece: longest_payload, largest_piece: longest_payload }
    }

    fn describe(&self, card: &mut BusinessCard) {
        card.add(self.transport.name(), &rails::encode(&self.hub().ports));
    }

    fn goes_before(&self, nearer: Transport) -> bool {
        let Settings { for_self, for_host, .. } = self.hub().settings;
        if nearer == Transport::Loopback { for_self } else { for_host }
    }

    fn is_connected(&self, peer: Peer) -> bool {
        self.hub().links.get(&peer).is_some_and(|link| link.received > 0 || !link.rails.is_empty())
    }

    fn begin_dial(&mut self, peer: Peer, card: &BusinessCard) -> Result<Dial, String> {
        let mut hub = self.hub();
        let ports = card.get(self.transport.name()).and_then(rails::decode).ok_or("it has no such device")?;
        // Until the fabric has carried something, a peer waits for its connection, so that the next transport can have it.
        // One that may have died is left to the deadline, since the launcher's word of that would go unheard here.
        let is_trial = hub.settings.connect_timeout.is_some() && hub.dies_with_peers && !hub.has_connected;
        if let Some(failure) = hub.first_failure.as_ref().filter(|_| is_trial) {
            return Err(format!("an earlier peer gave {failure}"));
        }
        hub.links.entry(peer).or_default().ports = ports;
        let shared = Arc::clone(&self.shared);
        Ok(Box::new(move || dial(&shared, peer, is_trial).map(|()| None)))
    }

    fn try_send(&mut self, peer: Peer, channel: u8, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        self.hub().try_send(peer, channel, header, payload)
    }

    unsafe fn expose(&mut self, transfer: Transfer) -> Option<u32> {
        self.hub().expose(transfer)
    }

    unsafe fn put(&mut self, transfer: Transfer, key: u32) {
        self.hub().put(transfer, key);
    }

    fn poll(&mut self, processes: &Processes, sink: &mut dyn NetworkSink) -> Result<bool, Broken> {
        self.shared.polled.store(true, Relaxed);
        self.shared.resting.store(false, Relaxed);
        let mut hub = self.hub();
        let any = hub.pump() | hub.check_deadlines() | hub.deliver(processes, sink);
        hub.broken.take().map_or(Ok(any), Err)
    }

    fn is_drained(&self) -> bool {
        self.hub().is_drained()
    }

    fn may_hear_from(&self, peer: Peer, _: ProcessName, dead_for: Duration) -> bool {
        self.hub().may_hear_from(peer, dead_for)
    }

    fn forget(&mut self, peer: Peer) {
        self.hub().forget(peer);
    }

    fn prepare_sleep(&mut self) {
        self.shared.handover.notify_one();
    }

    fn rest(&mut self) {
        self.shared.resting.store(true, Relaxed);
    }

    fn report(&self) -> Vec<String> {
        let hub = self.hub();
        let nics = hub.nics.iter().zip(&hub.ports).enumerate();
        let line = |(index, (nic, port)): (usize, (&Nic, &Port))| {
            let (network, bandwidth, frames, puts) = (port.network, port.bandwidth, nic.frame_bytes, nic.put_bytes);
            format!(
                "card {index} (network {network:08x}, {bandwidth} Mb/s) sent {frames} bytes in frames and {puts} in PUTs"
            )
        };
        nics.map(line).collect()
    }
}
