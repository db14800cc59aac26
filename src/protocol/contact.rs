//! How a rank reaches the launcher when it has lost the socket or the variables that it was given.

use std::fmt;

use ferrule_sys::passing::Address;

/// Asks our launcher for a Unix socket from its own network namespace. The reply is the same line, with the socket.
pub const SOCKET_REQUEST: &str = "cmd=ferrule_socket";

/// Starts the abstract name of the socket that a rank is given, by which it is known without `PMI_FD`.
pub const SOCKET_PREFIX: &str = "ferrule-rank/";

/// Asks our launcher for the rank's variables. Each `NAME=VALUE` of the reply follows a NUL.
pub const ENVIRONMENT_REQUEST: &str = "cmd=ferrule_environment";
/// Ends that reply.
pub const ENVIRONMENT_END: &[u8] = b"\0\0\n";

/// Whether a `NAME=VALUE` places a rank in its job, or is a setting on which the ranks must agree.
pub fn is_needed_to_join(entry: &[u8]) -> bool {
    let prefixes = ["PMI_", "PMIX_", "MPIEXEC_", "FERRULE_", "FI_", "OMPI_", "SLURM_"];
    prefixes.iter().any(|prefix| entry.starts_with(prefix.as_bytes()))
}

/// Asks our launcher for the rank's message log. The reply is the same line, with the file.
pub const LOG_REQUEST: &str = "cmd=ferrule_log";

/// The variable in which our launcher gives a rank its [`Contact`].
pub const CONTACT_VARIABLE: &str = "MPIEXEC_CONTACT";

/// How a rank gets back to our launcher. Only processes of the same user can read another's environment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contact {
    pub address: Address,
    /// The launcher's number for the rank, which is the subject of a request for a new socket.
    pub member: u64,
    /// That of the socket that the rank was given.
    pub inode: u64,
    /// The host's identity, as it is outside any container.
    pub host: u64,
    /// `PMI_FD`, `PMI_RANK` and `PMI_SIZE`. If they have changed, another launcher has come between.
    pub place: [u64; 3],
}

impl fmt::Display for Contact {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address: Address { name, secret }, member, inode, host, place: [descriptor, rank, size] } = self;
        write!(out, "{name:x}.{secret:x}.{member:x}.{inode:x}.{host:x}.{descriptor:x}.{rank:x}.{size:x}")
    }
}

impl Contact {
    pub fn from_environment() -> Option<Self> {
        let text = std::env::var(CONTACT_VARIABLE).ok()?;
        let words: Vec<_> = text.split('.').map(|word| u64::from_str_radix(word, 16).ok()).collect::<Option<_>>()?;
        let [name, secret, member, inode, host, descriptor, rank, size] = words.try_into().ok()?;
        Some(Self { address: Address { name, secret }, member, inode, host, place: [descriptor, rank, size] })
    }
}
