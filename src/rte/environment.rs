//! Gives a rank back the launcher's variables when a wrapper has cleared its environment, as `env -i` does.
//!
//! `/proc` shows what this process and its wrappers were started with. A wrapper that has replaced itself with the
//! program leaves nothing there, but our launcher repeats the variables to whoever has the rank's socket.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use ferrule_protocol::contact::{self, CONTACT_VARIABLE, ENVIRONMENT_END, ENVIRONMENT_REQUEST};
use rustix::io::retry_on_intr;
use rustix::net::{RecvFlags, SendFlags, SocketAddrUnix, getsockname, recv, send};
use rustix::process::Pid;

use crate::connection::maker_of;
use crate::lineage::{self, JOINED_VARIABLE};

type Variables = BTreeMap<OsString, OsString>;

/// A script that unsets `PMI_FD` and its like, to run a program alone, leaves one of these.
const TRACES: [&str; 7] = [
    CONTACT_VARIABLE,
    JOINED_VARIABLE,
    "PMI_RANK",
    "PMIX_RANK",
    "MPI_LOCALRANKID",
    "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_ID",
];

/// Call it before the tunables are read. Variables that the wrapper has set stay as they are.
pub fn restore_environment() {
    if TRACES.iter().any(|name| std::env::var_os(name).is_some()) {
        return;
    }
    for (name, value) in lost_variables().filter(offers_a_job).unwrap_or_default() {
        if std::env::var_os(&name).is_none() {
            // SAFETY: as with other MPIs, no thread may use the environment while MPI starts.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// `None` unless this process stands for a rank that has not joined.
fn lost_variables() -> Option<Variables> {
    let shows_launcher = |variables: &Variables| TRACES.iter().any(|name| variables.contains_key(OsStr::new(name)));
    if let Some(own) = started_with("self").filter(shows_launcher) {
        return Some(own).filter(|_| !lineage::has_joined("self"));
    }
    let socket = launchers_socket();
    let launcher = socket.and_then(maker_of);
    let (mut wrappers, mut found) = (Vec::new(), None);
    for wrapper in lineage::ancestors().take_while(|ancestor| Some(*ancestor) != launcher) {
        // A process that cannot be inspected may be a rank that has joined.
        let Some(variables) = started_with(wrapper) else { break };
        wrappers.push(wrapper);
        found = Some(variables).filter(shows_launcher);
        if found.is_some() {
            break;
        }
    }
    if found.is_none() && socket.is_none() || wrappers.iter().any(lineage::has_joined) {
        return None;
    }
    found.or_else(|| ask(socket?))
}

/// Another launcher's job of one may be a user's shell, and joining it gains nothing.
fn offers_a_job(variables: &Variables) -> bool {
    let get = |name| variables.get(OsStr::new(name));
    let size = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"].into_iter().find_map(get);
    get("PMI_FD").or(get("PMIX_RANK")).is_some()
        && get(JOINED_VARIABLE).is_none()
        && (size.is_none_or(|size| size != "1") || get(CONTACT_VARIABLE).or(get("PMI_SPAWNED")).is_some())
}

fn started_with(process: impl std::fmt::Display) -> Option<Variables> {
    std::fs::read(format!("/proc/{process}/environ")).ok().map(|entries| parse(&entries))
}

fn parse(entries: &[u8]) -> Variables {
    let split = |entry: &[u8]| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    };
    entries.split(|&byte| byte == 0).filter(|entry| contact::is_needed_to_join(entry)).filter_map(split).collect()
}

/// A socket of our launcher that this process has inherited. If launchers are nested, it is the innermost's.
fn launchers_socket() -> Option<BorrowedFd<'static>> {
    let open = std::fs::read_dir("/proc/self/fd").ok()?;
    let numbers = open.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // SAFETY: the numbers are only passed to the kernel, which refuses one that is not open. A launcher's stays open.
    let sockets = numbers.map(|number| unsafe { BorrowedFd::borrow_raw(number) }).filter(|socket| {
        let address = getsockname(socket).ok().and_then(|address| SocketAddrUnix::try_from(address).ok());
        address.is_some_and(|address| {
            address.abstract_name().is_some_and(|name| name.starts_with(contact::SOCKET_PREFIX.as_bytes()))
        })
    });
    let distance = |maker: Pid| lineage::ancestors().position(|ancestor| ancestor == maker);
    sockets.min_by_key(|socket| maker_of(*socket).and_then(distance).unwrap_or(usize::MAX))
}

fn ask(socket: BorrowedFd<'_>) -> Option<Variables> {
    retry_on_intr(|| send(socket, format!("{ENVIRONMENT_REQUEST}\n").as_bytes(), SendFlags::NOSIGNAL)).ok()?;
    let (mut reply, mut buffer) = (Vec::new(), [0; 4096]);
    while !reply.windows(ENVIRONMENT_END.len()).any(|bytes| bytes == ENVIRONMENT_END) {
        let Ok((length @ 1.., _)) = retry_on_intr(|| recv(socket, &mut buffer, RecvFlags::empty())) else {
            return None;
        };
        reply.extend(&buffer[..length]);
    }
    Some(parse(&reply))
}
