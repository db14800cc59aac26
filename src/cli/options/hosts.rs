//! Host lists and host files. Every host must be this machine, which is decided without asking DNS.

use std::net::IpAddr;
use std::path::Path;

use super::{count, expected, files};

/// Counts the slots in `a:2,b`.
pub fn slots_in_list(list: &str) -> Result<usize, String> {
    match slots_in_line(list)? {
        0 => Err(expected("a host", list)),
        slots => Ok(slots),
    }
}

/// Counts the slots in lines such as `a`, `a:2` and `a slots=2`.
pub fn slots_in_file(file: &Path) -> Result<usize, String> {
    let mut slots = 0;
    for (line, number) in files::read(file)?.lines().zip(1..) {
        let line = line.split('#').next().unwrap_or_default();
        slots += slots_in_line(line).map_err(|why| format!("{}, line {number}: {why}", file.display()))?;
    }
    if slots == 0 { Err(format!("{} names no host", file.display())) } else { Ok(slots) }
}

fn slots_in_line(line: &str) -> Result<usize, String> {
    let tidy = |text: &str, mark: &str| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
    let line = tidy(&tidy(line, "="), ":");
    let mut slots = Vec::new();
    for word in line.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|word| !word.is_empty()) {
        match (word.to_lowercase().split_once('='), slots.last_mut()) {
            (Some(("slots" | "cpu" | "count", number)), Some(last)) => *last = count(number)?,
            (Some(("max_slots" | "max-slots" | "ifhn" | "user" | "username" | "port", _)), Some(_)) => {}
            (Some(_), _) => return Err(expected("HOST, HOST:COUNT or HOST slots=COUNT", word)),
            (None, Some(last)) if word.bytes().all(|byte| byte.is_ascii_digit()) => *last = count(word)?,
            (None, _) => slots.push(slots_of_host(word)?),
        }
    }
    Ok(slots.iter().sum())
}

fn slots_of_host(word: &str) -> Result<usize, String> {
    let word = word.split_once('@').map_or(word, |(_user, host)| host);
    let (host, slots) = match word.rsplit_once(':') {
        Some((host, slots)) if word.parse::<IpAddr>().is_err() && !word.ends_with(']') => (host, count(slots)?),
        _ => (word, 1),
    };
    let here = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    if is_local(&host.trim_matches(['[', ']']).to_lowercase(), &here) {
        Ok(slots)
    } else {
        Err(format!("host \"{host}\" is not this machine ({here}), and mpiexec starts ranks on one host only"))
    }
}

fn is_local(host: &str, here: &str) -> bool {
    if let Ok(address) = host.parse::<IpAddr>() {
        return address.is_loopback() || interface_addresses().contains(&address);
    }
    let is_short_for = |short, long: &str| long.split('.').next() == Some(short);
    host == here || is_short_for("localhost", host) || is_short_for(host, here) || is_short_for(here, host)
}

fn interface_addresses() -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    let mut first = std::ptr::null_mut();
    // SAFETY: the list is read only between `getifaddrs` and `freeifaddrs`, and each address as its family's type.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            return addresses;
        }
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let address = entry.ifa_addr;
            addresses.push(match address.as_ref().map(|address| i32::from(address.sa_family)) {
                Some(libc::AF_INET) => (*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into(),
                Some(libc::AF_INET6) => (*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into(),
                _ => continue,
            });
        }
        libc::freeifaddrs(first);
    }
    addresses
}
