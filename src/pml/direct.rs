//! Calls that need no operation and no queue: receives and probes that look straight at the next frame from one peer, and
//! sends to this process whose receive is waiting.

use ferrule_btl::Effort;
use ferrule_rte::Peer;

use crate::link::Outgoing;
use crate::receive::{Body, Message};
use crate::wire::Packet;
use crate::{Buffer, Context, Envelope, OperationId, Pml, Run, State};

impl Pml {
    /// Receives a short message in standard mode if it is next, matches and fits. Returns its envelope and length.
    #[inline(always)]
    pub fn receive_short(&mut self, peer: Peer, pattern: Envelope, buffer: Run) -> Option<(Envelope, usize)> {
        // This fails every few frames, so it need not be counted.
        self.state.has_empty_queues(pattern.context).then_some(())?;
        self.router.take_next(
            peer,
            Effort::Least,
            #[inline(always)]
            |frame| {
                let envelope = Packet::eager(frame).filter(|envelope| pattern.accepts(envelope))?;
                buffer.try_write(frame.payload).then_some((envelope, frame.payload.len()))
            },
        )
    }

    /// The same for any message of one frame, for which it looks up to `spins` more times.
    #[inline(always)]
    pub fn receive_now(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: &Buffer,
        spins: u32,
    ) -> Option<(Envelope, usize)> {
        let effort = self.state.allow_direct(pattern.context, spins)?;
        let links = &mut self.state.links;
        let (envelope, len, send) = self.router.take_next(
            peer,
            effort,
            #[inline(always)]
            |frame| {
                let (envelope, data, send) = Packet::whole_message(frame)?;
                // A synchronous send must hear at once, since the program may now leave MPI for long.
                let is_answerable = send.is_none() || links.existing(peer).is_some_and(|link| link.quick_below > 0);
                (pattern.accepts(&envelope) && data.len() <= buffer.len() && is_answerable).then(|| {
                    buffer.write(0, data);
                    (envelope, data.len(), send)
                })
            },
        )?;
        if let Some(send) = send {
            self.acknowledge(peer, send);
        }
        Some((envelope, len))
    }

    /// Copies a message of any mode from this process to itself into the oldest receive, if that takes it. Says whether it did.
    #[inline]
    pub fn hand_to_self(&mut self, peer: Peer, envelope: Envelope, data: &Buffer) -> bool {
        let is_handed = self.router.is_idle_loopback(peer)
            && self.state.links.existing(peer).is_some_and(|link| link.quick_below > 0)
            && self.state.fill_oldest(peer, envelope, data.len(), |buffer| buffer.copy_from(data)).is_some();
        if is_handed {
            self.notify_waiters();
        }
        is_handed
    }

    #[inline(never)]
    fn acknowledge(&mut self, peer: Peer, send: OperationId) {
        let finished = Packet::Finished { send };
        if self.router.try_send(peer, finished.header(), &[][..]).is_err() {
            self.state.links.enqueue(peer, Outgoing::Control(finished));
        }
    }

    /// Like [`Pml::take_message`], for a message in standard mode that is next in the ring.
    #[inline]
    pub fn take_now(&mut self, peer: Peer, pattern: Envelope, spins: u32) -> Option<Message> {
        let effort = self.state.allow_direct(pattern.context, spins)?;
        self.router.take_next(peer, effort, |frame| {
            let envelope = Packet::eager(frame).filter(|envelope| pattern.accepts(envelope))?;
            Some(Message { envelope, from: peer, body: Body::of(frame.payload, &mut self.state.spares) })
        })
    }

    /// The envelope and length of the message that [`Pml::receive_now`] would take. It stays in the ring, which saves a copy.
    #[inline]
    pub fn probe_now(&mut self, peer: Peer, pattern: Envelope, spins: u32) -> Option<(Envelope, usize)> {
        let (effort, mut found) = (self.state.allow_direct(pattern.context, spins)?, None);
        self.router.take_next(peer, effort, |frame| {
            found = Packet::whole_message(frame).map(|(envelope, data, _)| (envelope, data.len()));
            None::<()>
        });
        found.filter(|(envelope, _)| pattern.accepts(envelope))
    }
}

impl State {
    /// An earlier receive or message would come first, and a tool would want to see the queues.
    #[inline(always)]
    fn has_empty_queues(&mut self, context: Context) -> bool {
        self.posted.of(context).len() == 0 && self.unexpected.of(context).len() == 0 && !self.journal.is_open()
    }

    /// Keeps a run of direct calls from starving all else of progress. Gives the effort that the next may make.
    #[inline(always)]
    fn allow_direct(&mut self, context: Context, spins: u32) -> Option<Effort> {
        const IN_A_ROW: u32 = 256;
        /// What one counts for while other operations or tasks wait.
        const WEIGHT: u32 = 8;
        self.has_empty_queues(context).then_some(())?;
        let is_alone = self.operations.is_empty();
        let left = self.shortcuts_left.checked_sub(if is_alone && !self.wakeups.has_topics() { 1 } else { WEIGHT });
        self.shortcuts_left = left.unwrap_or(IN_A_ROW);
        // Receives that are only posted lose little by the delay, but a transfer would stand still.
        let may_spin = self.links.backlog.is_empty() && (is_alone || self.operations.len() == self.count_posted());
        left.map(|_| Effort::Spins(if may_spin { spins } else { 0 }))
    }
}
