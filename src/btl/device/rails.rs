//! Rails: the pairs of devices that join two processes, and how data is shared among them. Both ends work these out
//! alike from their ports.

use std::ops::Range;

use super::Port;
use crate::network::shares_by_bandwidth;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rail {
    /// Indices of the two ports.
    pub(super) local: usize,
    pub(super) remote: usize,
    pub(super) bandwidth: u32,
    longest_message: usize,
}

/// Pairs the ports of each network in order. The fastest rail comes first.
pub(super) fn pair(local: &[Port], remote: &[Port]) -> Vec<Rail> {
    let mut networks: Vec<_> = local.iter().map(|port| port.network).collect();
    networks.sort_unstable();
    networks.dedup();
    let on =
        |ports: &[Port], network| (0..ports.len()).filter(|&index| ports[index].network == network).collect::<Vec<_>>();
    let pairs = networks.into_iter().flat_map(|network| on(local, network).into_iter().zip(on(remote, network)));
    let rail = |(here, there): (usize, usize)| Rail {
        local: here,
        remote: there,
        bandwidth: local[here].bandwidth.min(remote[there].bandwidth).max(1),
        longest_message: local[here].longest_message.min(remote[there].longest_message).max(1),
    };
    let mut rails: Vec<_> = pairs.map(rail).collect();
    rails.sort_by_key(|rail| std::cmp::Reverse(rail.bandwidth));
    rails
}

/// Cuts `len` bytes into messages, giving each rail its share by bandwidth. Yields the index of each one's rail.
pub(super) fn split(rails: &[Rail], len: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let shares = shares_by_bandwidth(rails.iter().map(|rail| rail.bandwidth), len);
    rails.iter().zip(shares).enumerate().flat_map(move |(index, (rail, Range { start, end }))| {
        (start..end)
            .step_by(rail.longest_message)
            .map(move |from| (index, from..end.min(from.saturating_add(rail.longest_message))))
    })
}

/// Ports as text that a business card can hold.
pub(super) fn encode(ports: &[Port]) -> String {
    let port = |port: &Port| {
        let address = hex::encode(&port.address);
        format!("{:x}.{:x}.{:x}.{address}", port.network, port.bandwidth, port.longest_message)
    };
    ports.iter().map(port).collect::<Vec<_>>().join(",")
}

pub(super) fn decode(text: &str) -> Option<Vec<Port>> {
    let port = |text: &str| {
        let [network, bandwidth, longest, address] = *text.split('.').collect::<Vec<_>>() else { return None };
        Some(Port {
            network: u32::from_str_radix(network, 16).ok()?,
            bandwidth: u32::from_str_radix(bandwidth, 16).ok()?,
            longest_message: usize::from_str_radix(longest, 16).ok()?,
            address: hex::decode(address).ok()?,
        })
    };
    text.split(',').map(port).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(list: &[(u32, u32)]) -> Vec<Port> {
        list.iter()
            .map(|&(network, bandwidth)| Port { network, bandwidth, longest_message: 600, address: vec![0, 255] })
            .collect()
    }

    #[test]
    fn both_ends_make_the_same_rails_and_share_by_bandwidth() {
        let (here, there) =
            (ports(&[(7, 2000), (5, 10_000), (9, 10_000)]), ports(&[(5, 10_000), (7, 10_000), (7, 2000)]));
        let (forth, back) = (pair(&here, &there), pair(&there, &here));
        assert_eq!(forth.iter().map(|rail| (rail.local, rail.remote)).collect::<Vec<_>>(), [(1, 0), (0, 1)]);
        assert_eq!(back.iter().map(|rail| (rail.remote, rail.local)).collect::<Vec<_>>(), [(1, 0), (0, 1)]);
        assert_eq!(split(&forth, 1200).collect::<Vec<_>>(), [(0, 0..600), (0, 600..1000), (1, 1000..1200)]);
    }

    #[test]
    fn ports_survive_a_card_and_other_text_is_refused() {
        let list = ports(&[(7, 2000), (0xbb00_0001, 10_000)]);
        assert_eq!(decode(&encode(&list)), Some(list));
        assert!(["", "1.2.3", "1.2.3.a", "1.2.3.é", "x.2.3.00"].into_iter().all(|text| decode(text).is_none()));
    }
}
