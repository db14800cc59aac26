//! Counts each rank's incarnations, and decides whether a killed one gets another. It does no I/O.
//!
//! A replay needs every other rank's log. So a rank that is exiting says so, with its exit code, and stays until all
//! have. From then on no rank can be restarted, and none needs to be.

use ferrule_sys::tunable;
use ferrule_sys::tunable::Kind;

use super::files::Sharing;
use crate::pmi::Member;
use crate::pmi::server::{Phase, Server};
use crate::pmi::wire::{Fields, number};
use crate::process::Exit;

tunable!(
    MAX_RESTARTS,
    "ft_max_restarts",
    Kind::Number { default: 10, min: 0, max: 1 << 12 },
    "How often one rank may be restarted. A rank that crashes by itself would crash again for ever."
);

#[derive(Clone, Copy, Default)]
struct Rank {
    restarts: u64,
    /// It runs on our library, which logs.
    logs: bool,
    /// An earlier incarnation did.
    has_logged: bool,
    /// The code that it is exiting with.
    leaving: Option<u8>,
    /// Its process has nothing left to do but that: no destructor, and no script around it.
    is_done: bool,
    gone: bool,
}

pub struct Incarnations {
    /// Empty unless ranks are to be restarted.
    ranks: Vec<Rank>,
    released: bool,
    sharing: Sharing,
}

pub enum Decision {
    /// Start it again, and say this after the words "rank 1 was killed by SIGKILL".
    Restart(String),
    /// It has ended so, and this is to be added to any message about that.
    Ended(Exit, String),
    /// It has left its work undone, whatever its exit code says.
    Diverged(String),
}

impl Incarnations {
    pub fn new(ranks: usize) -> Self {
        Self { ranks: vec![Rank::default(); ranks], released: false, sharing: Sharing::default() }
    }

    /// Serves a request about incarnations, and passes any other on to the server.
    pub fn receive(&mut self, from: Member, line: &[u8], server: &mut Server) {
        let Some(asker) = self.ranks.get_mut(from.0) else { return server.receive(from, line) };
        let fields = Fields::parse(line);
        let is_set = |name| fields.get(name).is_ok_and(|value| value == b"1");
        match (fields.get("cmd"), fields.get("rank").and_then(number::<usize>), fields.get("code").and_then(number)) {
            (Ok(b"ferrule_life"), Ok(rank), _) => {
                asker.logs = true;
                let incarnation = self.ranks.get(rank).map_or(0, |rank| rank.restarts + 1);
                server.reply(from, format!("cmd=ferrule_life rc=0 life={incarnation}"));
            }
            (Ok(b"ferrule_leave"), _, Ok(code)) => {
                (asker.leaving, asker.is_done) = (Some(code), is_set("last"));
                self.release_if_all_leave(server);
            }
            (Ok(b"ferrule_file"), ..) if let Ok(file) = fields.get("file").and_then(number) => {
                for (writer, Member(other)) in self.sharing.note(file, from, is_set("changes")) {
                    server.reply(writer, format!("cmd=ferrule_shared file={file} rank={other}"));
                }
            }
            _ => server.receive(from, line),
        }
    }

    fn release_if_all_leave(&mut self, server: &mut Server) {
        if !self.released && self.ranks.iter().all(|rank| rank.leaving.is_some() || rank.gone) {
            self.released = true;
            let staying = (0..).zip(&self.ranks).filter(|(_, rank)| !rank.gone);
            staying.for_each(|(member, _)| server.reply(Member(member), "cmd=ferrule_done rc=0"));
        }
    }

    pub fn decide(&mut self, member: Member, exit: Exit, has_failed: bool, server: &mut Server) -> Decision {
        let Some(&rank) = self.ranks.get(member.0) else { return Decision::Ended(exit, String::new()) };
        let limit = MAX_RESTARTS.get();
        let (exit, refusal) = match (exit, rank.leaving.filter(|_| self.released)) {
            (Exit::Code(0), _) if rank.has_logged && server.phase(member) == Phase::Started => {
                return Decision::Diverged(format!("rank {} exited before MPI_Init in its replay", member.0));
            }
            (Exit::Code(_), _) => (exit, String::new()),
            (Exit::Signal(libc::SIGKILL), Some(code)) if rank.is_done => (Exit::Code(code), String::new()),
            (Exit::Signal(_), Some(_)) => {
                (exit, ", and cannot be restarted because the other ranks are exiting".into())
            }
            _ if has_failed => (exit, String::new()),
            _ if rank.restarts == limit => (exit, format!(", after {limit} restarts (ft_max_restarts)")),
            _ if server.has_entered_barrier(member) && !rank.logs => {
                (exit, ", and cannot be restarted because it does not run on Ferrule".into())
            }
            _ if let Some(gone) = self.ranks.iter().position(|other| other.gone && other.logs) => {
                (exit, format!(", and cannot be restarted because rank {gone} has exited"))
            }
            _ => {
                self.ranks[member.0] =
                    Rank { restarts: rank.restarts + 1, has_logged: rank.logs || rank.has_logged, ..Rank::default() };
                server.forget(member);
                return Decision::Restart(format!("; restarting it ({} of at most {limit})", rank.restarts + 1));
            }
        };
        self.ranks[member.0].gone = true;
        self.release_if_all_leave(server);
        Decision::Ended(exit, refusal)
    }
}
