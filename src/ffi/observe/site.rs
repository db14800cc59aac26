//! What `apigen` says of an export.

use ferrule_engine::handle::Kind;
use ferrule_engine::observe::Role;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    None,
    /// An array of 64-bit numbers.
    Wide,
    /// A communicator, passed by value.
    Comm,
    /// A place for a new handle.
    Made(Kind),
    /// The address of a handle that the call may use up. That of several requests, if there is a parameter before it.
    Given(Kind),
}

pub struct Site {
    pub(super) name: &'static str,
    /// The function in `api`, which serves all its forms.
    pub(super) operation: &'static str,
    pub(super) role: Role,
    pub(super) parameters: Vec<(&'static str, Mark)>,
}

impl Site {
    /// The words are the C name, the operation, and the parameters. A parameter's name may be followed by `:wide`,
    /// `:Comm`, or a kind of handle after `:+` if it is made or `:-` if it is given.
    pub(super) fn read(description: &'static str) -> Self {
        let mut words = description.split(' ');
        let (name, operation) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let parameter = |word: &'static str| word.split_once(':').map_or((word, Mark::None), |it| (it.0, mark(it.1)));
        let parameters: Vec<_> = words.map(parameter).collect();
        let role = match operation {
            "start" | "startall" => Role::Start,
            "mprobe" | "improbe" => Role::MatchedProbe,
            "cancel" => Role::Cancel,
            "mpix_comm_revoke" => Role::Revoke,
            _ if operation.starts_with("request_get_status") => Role::Inspect,
            _ if !parameters.iter().any(|(_, mark)| *mark == Mark::Made(Kind::Request)) => Role::Blocking,
            _ if name.trim_end_matches("_c").ends_with("_init") => Role::Persistent,
            _ => Role::Nonblocking,
        };
        Self { name, operation, role, parameters }
    }
}

fn mark(text: &str) -> Mark {
    use Kind::*;
    let kind = |name: &str| {
        let kinds = [Request, Comm, Group, Type, Op, Info, Errhandler, Message, Session, Win, File];
        kinds.into_iter().find(|kind| format!("{kind:?}") == name).expect("apigen marks only these kinds")
    };
    match text.split_at(1) {
        ("+", name) => Mark::Made(kind(name)),
        ("-", name) => Mark::Given(kind(name)),
        _ if text == "wide" => Mark::Wide,
        _ => Mark::Comm,
    }
}
