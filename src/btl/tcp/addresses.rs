//! Which of the host's addresses a rank offers, and how they are written on its business card.

use std::io;
use std::net::IpAddr;

use ferrule_protocol::networks::{bandwidths, entries};
use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;
use if_addrs::{IfAddr, Interface};
use ipnet::IpNet;

use super::handshake::Key;

tunable!(
    INCLUDE,
    "btl_tcp_if_include",
    Kind::Text { default: "", check: ferrule_protocol::networks::check_interfaces },
    "The interfaces or subnets, such as `eth0,10.1.0.0/16`, on which other hosts may reach this one. Empty means all."
);
tunable!(
    EXCLUDE,
    "btl_tcp_if_exclude",
    Kind::Text { default: "", check: ferrule_protocol::networks::check_interfaces },
    "The interfaces or subnets to leave out."
);

tunable!(
    BANDWIDTHS,
    "btl_tcp_if_bandwidth",
    Kind::Text { default: "", check: |list| ferrule_protocol::networks::bandwidths(list).map(drop) },
    "The Mb/s of interfaces, such as `eth0:10000,eth1:2500`, in place of what their drivers say."
);

/// For an interface whose driver gives none.
const USUAL_BANDWIDTH: u32 = 1000;
/// A business card must fit in one value of the launcher's.
const MOST_ADDRESSES: usize = 12;

fn bandwidth_of(interface: &str) -> u32 {
    let list = BANDWIDTHS.text();
    let stated = bandwidths(&list).into_iter().flatten().find(|(name, _)| name.trim() == interface);
    let measured = || std::fs::read_to_string(format!("/sys/class/net/{interface}/speed")).ok()?.trim().parse().ok();
    stated.map(|(_, number)| number).or_else(measured).filter(|number| *number > 0).unwrap_or(USUAL_BANDWIDTH)
}

/// An address of this host.
pub(super) struct Local {
    pub(super) interface: String,
    /// The address, with the length of its subnet's prefix.
    pub(super) subnet: IpNet,
    pub(super) bandwidth: u32,
}

impl Local {
    fn of(interface: &Interface) -> Self {
        let prefix = match &interface.addr {
            IfAddr::V4(address) => address.prefixlen,
            IfAddr::V6(address) => address.prefixlen,
        };
        let subnet = IpNet::new(interface.ip(), prefix).unwrap_or_else(|_| interface.ip().into());
        Self { interface: interface.name.clone(), subnet, bandwidth: bandwidth_of(&interface.name) }
    }
}

fn lists(list: &str, interface: &str, address: IpAddr) -> bool {
    entries(list).any(|entry| {
        entry == interface
            || entry.parse() == Ok(address)
            || entry.parse().is_ok_and(|net: IpNet| net.contains(&address))
    })
}

/// The addresses that other hosts may try, IPv4 first.
pub(super) fn offered() -> io::Result<Vec<Local>> {
    let (include, exclude) = (INCLUDE.text(), EXCLUDE.text());
    let interfaces = if_addrs::get_if_addrs()?;
    let chosen = interfaces.iter().filter(|interface| {
        (include.is_empty() || lists(&include, &interface.name, interface.ip()))
            && !lists(&exclude, &interface.name, interface.ip())
    });
    let chosen: Vec<_> = chosen.collect();
    if chosen.is_empty() && !include.is_empty() {
        let present: Vec<_> =
            interfaces.iter().map(|interface| format!("{} {}", interface.name, interface.ip())).collect();
        let present = present.join(", ");
        return Err(io::Error::other(format!("btl_tcp_if_include is \"{include}\", but this host has {present}")));
    }
    let reachable = chosen.into_iter().filter(|interface| !interface.is_loopback() && !interface.is_link_local());
    let mut addresses: Vec<_> = reachable.map(Local::of).collect();
    addresses.sort_by_key(|local| local.subnet.addr().is_ipv6());
    addresses.truncate(MOST_ADDRESSES);
    Ok(addresses)
}

/// The `tcp` field of a business card.
#[derive(Debug, PartialEq)]
pub(super) struct Contact {
    /// Only the launcher sees business cards, so whoever knows this belongs to the job or to one that it has met.
    pub(super) key: Key,
    pub(super) port: u16,
    /// Each with its interface's Mb/s.
    pub(super) addresses: Vec<(IpAddr, u32)>,
}

impl Contact {
    pub(super) fn encode(&self) -> String {
        let addresses: String =
            self.addresses.iter().map(|(address, bandwidth)| format!(",{address}@{bandwidth}")).collect();
        format!("{:x},{}{addresses}", u128::from_be_bytes(self.key), self.port)
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        let address = |field: &str| {
            let (address, bandwidth) = field.split_once('@')?;
            Some((address.parse().ok()?, bandwidth.parse().ok()?))
        };
        let mut fields = text.split(',');
        Some(Self {
            key: u128::from_str_radix(fields.next()?, 16).ok()?.to_be_bytes(),
            port: fields.next()?.parse().ok()?,
            addresses: fields.map(address).collect::<Option<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use ferrule_protocol::networks::check_interfaces;

    use super::*;

    #[test]
    fn a_list_names_interfaces_addresses_and_subnets() {
        let address = "10.1.2.3".parse().unwrap();
        for list in ["eth0", "ib0, eth0", "10.1.2.3", "10.1.0.0/16"] {
            assert!(check_interfaces(list).is_ok() && lists(list, "eth0", address), "{list}");
        }
        assert!(!lists("eth,10.2.0.0/16,::/0", "eth0", address));
        assert_eq!(check_interfaces("eth0,10.1/16").unwrap_err(), "\"10.1/16\" is not a subnet such as 10.1.0.0/16");
    }

    #[test]
    fn a_contact_survives_its_card() {
        let addresses = vec![("10.1.2.3".parse().unwrap(), 1000), ("fd00::7".parse().unwrap(), 25_000)];
        let contact = Contact { key: std::array::from_fn(|index| index as u8), port: 4000, addresses };
        assert_eq!(Contact::decode(&contact.encode()), Some(contact));
        assert_eq!(Contact::decode("1,70000"), None);
    }
}
