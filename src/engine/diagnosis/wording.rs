//! Describes what a wait needs, and which messages lie unreceived.

use ferrule_pml::{Context, Envelope};
use ferrule_protocol::diagnosis::{NamedPeer, Phrase};

use crate::channel::Channel;
use crate::coll::Family;
use crate::comm::{Comm, Scope, Subcontext};
use crate::group::Peer;
use crate::handle::{CommHandle, RequestHandle};
use crate::wait::Subject;
use crate::{ANY_TAG, Engine};

const MOST_PHRASES: usize = 3;
/// Queues may hold millions. Only so many entries are looked at.
const MOST_EXAMINED: usize = 256;

fn plain(words: String) -> Phrase {
    Phrase { before: words, peer: None, after: String::new() }
}

/// The first few that differ.
fn select(phrases: impl Iterator<Item = Phrase>) -> Vec<Phrase> {
    let mut chosen = Vec::new();
    for phrase in phrases {
        if chosen.len() < MOST_PHRASES && !chosen.contains(&phrase) {
            chosen.push(phrase);
        }
    }
    chosen
}

impl Engine {
    /// Some of the unfinished operations of each channel.
    fn all_pending(&mut self) -> Vec<(Envelope, Option<Peer>)> {
        let mut pending = Vec::new();
        self.main.each_pml(|pml| pending.extend(pml.all_pending().take(MOST_EXAMINED)));
        pending
    }

    fn need_of_request(&mut self, handle: RequestHandle) -> Option<Phrase> {
        let pending = |channel: &mut Channel| channel.pml.as_ref()?.pending(channel.operation_behind(handle)?);
        self.main.on(handle.channel(), pending).map(|pending| self.need(pending))
    }

    pub(super) fn needs(&mut self, subject: Subject) -> Vec<Phrase> {
        let awaited = match subject {
            Subject::Any => None,
            Subject::Operation(id) => self.need_of_request(id.into()),
            Subject::Request(handle) => self.need_of_request(handle),
            Subject::Message(envelope) => Some(self.need((envelope, None))),
            Subject::Lock(context, rank) => self.window_scope(context).map(|scope| Phrase {
                before: "the lock of ".into(),
                peer: self.named_peer(&scope, rank),
                after: format!(" on {}", scope.name),
            }),
            Subject::Window(context) => {
                self.window_scope(context).map(|scope| plain(format!("the other ranks of {}", scope.name)))
            }
        };
        let mut pending = self.all_pending();
        // A blocking collective has no subject, so its operations go first.
        pending.sort_by_cached_key(|(envelope, _)| self.is_programs(envelope.context));
        pending.dedup();
        select(awaited.into_iter().chain(pending.into_iter().map(|pending| self.need(pending))))
    }

    fn need(&self, (envelope, dest): (Envelope, Option<Peer>)) -> Phrase {
        let Some(scope) = self.scope(envelope.context) else {
            return plain("the other ranks of a group that has no communicator".into());
        };
        if !self.is_programs(envelope.context) {
            return plain(format!("the other ranks of {}", scope.name));
        }
        let tag = if envelope.tag == ANY_TAG { "any tag".into() } else { format!("tag {}", envelope.tag) };
        let after = format!(" with {tag} on {}", scope.name);
        match (dest, usize::try_from(envelope.source)) {
            (Some(dest), _) => {
                let rank = scope.members.iter().position(|member| *member == dest);
                let peer = rank.and_then(|rank| self.named_peer(&scope, rank));
                Phrase { before: "the receipt of a message to ".into(), peer, after }
            }
            (None, Ok(source)) => {
                Phrase { before: "a message from ".into(), peer: self.named_peer(&scope, source), after }
            }
            (None, Err(_)) => plain(format!("a message from any rank{after}")),
        }
    }

    /// Unreceived messages, with those first that a pending receive misses in the fewest ways.
    pub(super) fn near_misses(&mut self) -> Vec<Phrase> {
        let mut held = Vec::new();
        self.main.each_pml(|pml| held.extend(pml.unreceived().take(MOST_EXAMINED)));
        let wanted: Vec<_> =
            self.all_pending().into_iter().filter_map(|(pattern, dest)| dest.is_none().then_some(pattern)).collect();
        let distance = |held: &Envelope| {
            let misses = |pattern: &Envelope| {
                let differs = |wanted, held| u8::from(wanted >= 0 && wanted != held);
                u8::from(pattern.context != held.context)
                    + differs(pattern.source, held.source)
                    + differs(pattern.tag, held.tag)
            };
            wanted.iter().map(misses).min()
        };
        // A collective's messages for its own later steps are no sign of a mistake.
        let is_early = |held: &Envelope| {
            let is_same_call = |pattern: &Envelope| Envelope { source: held.source, ..*pattern } == *held;
            !self.is_programs(held.context) && wanted.iter().any(is_same_call)
        };
        held.retain(|(held, _)| !is_early(held));
        held.sort_by_cached_key(|(held, _)| (!self.is_programs(held.context), distance(held)));
        select(held.into_iter().filter_map(|(envelope, from)| self.unreceived(envelope, from)))
    }

    fn unreceived(&self, envelope: Envelope, from: Peer) -> Option<Phrase> {
        let (key, comm) = self.comm_owning(envelope.context)?;
        let name = self.scope_of(key, comm).name;
        if envelope.context == comm.context(Subcontext::Collective) {
            return Some(plain(format!("an unreceived message of {} on {name}", Family::name_in(envelope.tag))));
        }
        let process = self.main.pml.as_ref()?.router.runtime.processes.name(from);
        (envelope.context == comm.context(Subcontext::PointToPoint)).then(|| Phrase {
            before: "an unreceived message from ".into(),
            peer: Some(NamedPeer { rank: envelope.source as u64, process }),
            after: format!(" with tag {} on {name}", envelope.tag),
        })
    }

    fn named_peer(&self, scope: &Scope, rank: usize) -> Option<NamedPeer> {
        let process = self.main.pml.as_ref()?.router.runtime.processes.name(*scope.members.get(rank)?);
        Some(NamedPeer { rank: rank as u64, process })
    }

    /// Whether the program's own sends and receives use this context.
    fn is_programs(&self, context: Context) -> bool {
        self.comm_owning(context).is_some_and(|(_, comm)| comm.context(Subcontext::PointToPoint) == context)
    }

    fn comm_owning(&self, context: Context) -> Option<(u32, &Comm)> {
        self.comms.table.iter().find(|(_, comm)| comm.owns(context))
    }

    fn scope(&self, context: Context) -> Option<Scope<'_>> {
        let of_comm = self.comm_owning(context).map(|(key, comm)| self.scope_of(key, comm));
        of_comm.or_else(|| self.window_scope(context)).or_else(|| self.file_scope(context))
    }

    fn scope_of<'a>(&self, key: u32, comm: &'a Comm) -> Scope<'a> {
        let unnamed = match comm.remote_group() {
            Some(_) => "an unnamed intercommunicator".into(),
            None => format!("an unnamed communicator of size {}", comm.targets.size()),
        };
        Scope { name: self.label(CommHandle(key), &unnamed), members: comm.targets.peers() }
    }
}
