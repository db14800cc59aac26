//! Striping. Two hosts have a link for each subnet that they share. If they have several, a rank that sends long
//! messages opens a connection on each, called a *stripe*, in the background, and shares its PUTs by bandwidth among
//! those that have answered.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;

use ferrule_rte::{Peer, ProcessName};

use super::addresses::{Contact, Local};
use super::handshake::{self, Purpose};
use super::helper::{Admitted, Shared};
use super::wire::Wire;
use crate::network::shares_by_bandwidth;

pub(super) struct Stripe {
    wire: Arc<Wire>,
    bandwidth: u32,
    bytes_sent: u64,
}

impl Stripe {
    pub(super) fn new(wire: Arc<Wire>, bandwidth: u32) -> Self {
        Self { wire, bandwidth, bytes_sent: 0 }
    }
}

/// The far address and the bandwidth of each link. An interface has at most one, and so has a subnet. An address that
/// both hosts have, such as a Docker bridge's, leads nowhere.
fn links(locals: &[Local], remotes: &[(IpAddr, u32)]) -> Vec<(IpAddr, u32)> {
    let is_ours = |address: IpAddr| locals.iter().any(|local| local.subnet.addr() == address);
    let mut links: Vec<(&Local, IpAddr, u32)> = Vec::new();
    for local in locals {
        let is_new =
            links.iter().all(|(used, far, _)| used.interface != local.interface && !local.subnet.contains(far));
        let far = remotes.iter().find(|(address, _)| is_new && local.subnet.contains(address) && !is_ours(*address));
        links.extend(far.map(|&(address, bandwidth)| (local, address, bandwidth.min(local.bandwidth).max(1))));
    }
    links.into_iter().map(|(_, address, bandwidth)| (address, bandwidth)).collect()
}

/// Each stripe that is established is passed to the transport through `shared`. One that is not costs only speed.
pub(super) fn dial(me: ProcessName, peer: Peer, locals: &[Local], contact: &Contact, shared: &Arc<Shared>) {
    let links = links(locals, &contact.addresses);
    for &(address, bandwidth) in links.iter().filter(|_| links.len() > 1) {
        let (address, key, shared) = (SocketAddr::new(address, contact.port), contact.key, Arc::clone(shared));
        let call = move || match handshake::dial(me, Purpose::Stripe, &[address], &key, handshake::connect_timeout()) {
            Ok(socket) => shared.admitted.push((Admitted::Stripe(peer, bandwidth), socket)),
            Err(cause) => log::debug!("a link is left out of striping: {cause}"),
        };
        if let Err(error) = ferrule_sys::thread::spawn_quiet("ferrule-stripe", call) {
            log::debug!("a link is left out of striping: {error}");
        }
    }
}

/// Which bytes of a message each wire carries. A lone stripe may be on the slowest link, and is not used.
pub(super) fn share<'a>(
    stripes: &'a mut [Stripe],
    frames: &'a Arc<Wire>,
    len: usize,
) -> Vec<(&'a Arc<Wire>, Range<usize>)> {
    if stripes.len() < 2 {
        return vec![(frames, 0..len)];
    }
    let bandwidths: Vec<_> = stripes.iter().map(|stripe| stripe.bandwidth).collect();
    let shares = stripes.iter_mut().zip(shares_by_bandwidth(bandwidths.into_iter(), len));
    let count = |(stripe, share): (&'a mut Stripe, Range<usize>)| {
        stripe.bytes_sent += share.len() as u64;
        (&stripe.wire, share)
    };
    shares.map(count).filter(|(_, share)| !share.is_empty()).collect()
}

/// A line for each of our interfaces that has a stripe.
pub(super) fn report<'a>(stripes: impl Iterator<Item = &'a Stripe>, locals: &[Local]) -> impl Iterator<Item = String> {
    let mut totals = BTreeMap::<_, u64>::new();
    for stripe in stripes {
        let address = stripe.wire.socket.local_addr().ok().map(|address| address.ip());
        if let Some(local) = locals.iter().find(|local| address.is_some_and(|address| local.subnet.contains(&address)))
        {
            *totals.entry((&local.interface, local.bandwidth)).or_default() += stripe.bytes_sent;
        }
    }
    let line =
        |((interface, bandwidth), bytes)| format!("{interface} ({bandwidth} Mb/s) carried {bytes} bytes in stripes");
    totals.into_iter().map(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_a_shared_subnet_on_an_interface_of_its_own() {
        let here = [
            ("eth0", "10.0.0.1/24", 10_000),
            ("eth1", "10.0.1.1/24", 1000),
            ("eth2", "10.0.1.9/24", 1000),
            ("eth3", "10.0.3.1/24", 1000),
            ("docker0", "172.17.0.1/16", 1000),
            ("eth0", "fd00::1/64", 10_000),
        ];
        let here = here.map(|(name, subnet, bandwidth)| Local {
            interface: name.into(),
            subnet: subnet.parse().unwrap(),
            bandwidth,
        });
        let there =
            ["172.17.0.1", "10.0.1.2", "10.0.0.2", "10.0.4.2", "fd00::2"].map(|text| (text.parse().unwrap(), 2500));
        assert_eq!(links(&here, &there), [(there[2].0, 2500), (there[1].0, 1000)]);
    }
}
