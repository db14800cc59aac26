//! The transports, and which of them the user has chosen.

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

tunable!(
    TRANSPORTS,
    "btl",
    Kind::Text { default: "", check: |list| Selection::parse(list).map(drop) },
    "The transports to use, from `self,sm,mx,ofi,tcp`, or after `^` those to leave out. Empty means all. `self` is always used."
);

/// How many routers a process may have, each with frames of its own.
pub const CHANNELS: usize = 16;

/// In order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Loopback,
    SharedMemory,
    Mx,
    Ofi,
    Tcp,
}

impl Transport {
    pub const ALL: [Transport; 5] =
        [Transport::Loopback, Transport::SharedMemory, Transport::Mx, Transport::Ofi, Transport::Tcp];

    pub fn name(self) -> &'static str {
        match self {
            Transport::Loopback => "self",
            Transport::SharedMemory => "sm",
            Transport::Mx => "mx",
            Transport::Ofi => "ofi",
            Transport::Tcp => "tcp",
        }
    }

    fn named(name: &str) -> Option<Self> {
        // Open MPI 4's name for shared memory is common in scripts.
        let name = if name == "vader" { "sm" } else { name };
        Self::ALL.into_iter().find(|transport| transport.name() == name)
    }
}

#[derive(Debug, PartialEq)]
pub enum Selection {
    Only(Vec<Transport>),
    AllBut(Vec<Transport>),
}

impl Selection {
    pub fn current() -> Self {
        Self::parse(&TRANSPORTS.text()).expect("the tunable was checked when it was set")
    }

    /// Leaving out a transport that we do not have is harmless; asking for one is not.
    fn parse(list: &str) -> Result<Self, String> {
        let names = list.trim_start_matches('^').split(',').map(str::trim);
        if list.is_empty() || list.starts_with('^') {
            return Ok(Self::AllBut(names.filter_map(Transport::named).collect()));
        }
        let known = Transport::ALL.map(Transport::name).join(", ");
        let named = |name| Transport::named(name).ok_or(format!("\"{name}\" is not a transport; there are {known}"));
        names.map(named).collect::<Result<_, _>>().map(Self::Only)
    }

    pub fn allows(&self, transport: Transport) -> bool {
        match self {
            Self::Only(listed) => listed.contains(&transport),
            Self::AllBut(listed) => !listed.contains(&transport),
        }
    }

    /// Whether the user named it, so that its failure to start is an error.
    pub fn demands(&self, transport: Transport) -> bool {
        matches!(self, Self::Only(_)) && self.allows(transport)
    }
}

#[cfg(test)]
mod tests {
    use super::Transport::*;
    use super::*;

    #[test]
    fn a_list_includes_or_excludes_transports() {
        assert_eq!(Selection::parse("self, vader"), Ok(Selection::Only(vec![Loopback, SharedMemory])));
        assert_eq!(Selection::parse("^sm,openib"), Ok(Selection::AllBut(vec![SharedMemory])));
        assert_eq!(Selection::parse(""), Ok(Selection::AllBut(Vec::new())));
        assert!(Selection::parse("self,smm").unwrap_err().starts_with("\"smm\" is not a transport"));
    }
}
