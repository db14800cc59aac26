//! The lists of networks in the transports' tunables. The launcher checks them, and the ranks use them.

use ipnet::IpNet;

pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// Each entry is an interface, an address or a subnet.
pub fn check_interfaces(list: &str) -> Result<(), String> {
    match entries(list).find(|entry| entry.contains('/') && entry.parse::<IpNet>().is_err()) {
        Some(entry) => Err(format!("\"{entry}\" is not a subnet such as 10.1.0.0/16")),
        None => Ok(()),
    }
}

/// Interfaces with their Mb/s.
pub fn bandwidths(list: &str) -> Result<Vec<(&str, u32)>, String> {
    let parse = |entry| {
        let parsed = str::rsplit_once(entry, ':').and_then(|(name, number)| Some((name, number.trim().parse().ok()?)));
        parsed
            .filter(|(_, number)| *number > 0)
            .ok_or_else(|| format!("\"{entry}\" is not INTERFACE:MBITS, such as eth0:10000"))
    };
    entries(list).map(parse).collect()
}

/// MX networks, by the low three bytes of their mappers' MACs.
pub fn mx_mappers(list: &str) -> Result<Vec<u32>, String> {
    let mapper = |entry: &str| {
        let digits = entry.replace(':', "");
        let number = u32::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 6);
        number.ok_or_else(|| format!("\"{entry}\" is not six hexadecimal digits"))
    };
    entries(list).map(mapper).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bandwidth_is_a_name_and_a_positive_number() {
        assert_eq!(bandwidths("eth0:10000, eth0:1:25,"), Ok(vec![("eth0", 10_000), ("eth0:1", 25)]));
        for bad in ["eth0", "eth0:0", "eth0:-1", "eth0:10G"] {
            assert_eq!(bandwidths(bad), Err(format!("\"{bad}\" is not INTERFACE:MBITS, such as eth0:10000")));
        }
    }
}
