//! Starting receives and probing: the side of matching that looks through messages that came early.

use ferrule_rte::Peer;
use smallvec::SmallVec;

use crate::matching::Enveloped;
use crate::operation::{Operation, Stage};
use crate::spares::Spares;
use crate::wire::Rts;
use crate::{Buffer, Ending, Envelope, Event, OperationId, Pml, State};

const INLINE: usize = 40;

/// A message that no receive has taken yet.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Message {
    pub(crate) envelope: Envelope,
    pub(crate) from: Peer,
    pub(crate) body: Body,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) enum Body {
    Data(SmallVec<[u8; INLINE]>),
    /// With all of the data, or none.
    Rts(Rts, Box<[u8]>),
}

impl Body {
    #[inline]
    pub(crate) fn of(data: &[u8], spares: &mut Spares) -> Self {
        if data.len() <= INLINE {
            return Self::Data(SmallVec::from_slice(data));
        }
        let mut bytes = spares.take(data.len());
        bytes.extend_from_slice(data);
        Self::Data(SmallVec::from_vec(bytes))
    }
}

impl Enveloped for Message {
    fn envelope(&self) -> Envelope {
        self.envelope
    }
}

impl Message {
    /// The length of the data that it holds, if it came with that.
    pub(crate) fn held_len(&self) -> Option<usize> {
        match &self.body {
            Body::Data(bytes) => Some(bytes.len()),
            Body::Rts(_, data) => Some(data.len()).filter(|len| *len > 0),
        }
    }

    /// Its envelope and length.
    pub fn summary(&self) -> (Envelope, usize) {
        let len = match &self.body {
            Body::Data(bytes) => bytes.len(),
            Body::Rts(rts, _) => rts.len as usize,
        };
        (self.envelope, len)
    }
}

impl Pml {
    /// `from` is the process that `pattern` names, or [`ANYONE`](crate::ANYONE). `owner` comes back in the
    /// [`Completion`](crate::Completion). There must be no [failure](Pml::failure_for) that affects it.
    #[inline(always)]
    pub fn start_receive(&mut self, from: Peer, pattern: Envelope, buffer: Buffer, owner: u32) -> OperationId {
        let id = self.state.new_receive(from, pattern, buffer, owner);
        if self.state.unexpected.of(pattern.context).len() == 0 || !self.match_unexpected(id) {
            self.state.posted.of(pattern.context).push(pattern, id);
            self.state.note(Event::InsertedInPosted, id);
        }
        id
    }

    #[inline(never)]
    fn match_unexpected(&mut self, id: OperationId) -> bool {
        let pattern = self.state.operation(id).envelope;
        self.take_message(pattern).map(|message| self.pair(message, id)).is_some()
    }

    /// The envelope and length of the message that a receive with `pattern` would take now.
    pub fn probe(&mut self, pattern: Envelope) -> Option<(Envelope, usize)> {
        Some(self.state.unexpected.of(pattern.context))
            .filter(|queue| queue.len() != 0)?
            .peek(pattern)
            .map(Message::summary)
    }

    /// Removes that message from matching, for [`Pml::receive_message`].
    #[inline]
    pub fn take_message(&mut self, pattern: Envelope) -> Option<Message> {
        let message =
            Some(self.state.unexpected.of(pattern.context)).filter(|queue| queue.len() != 0)?.take(pattern)?;
        self.state.release(&message);
        if !self.state.links.backlog.is_empty() {
            self.flush();
        }
        Some(message)
    }

    /// Receives a message with no operation, if it has all its data and fits. Says whether it did.
    #[inline]
    pub fn receive_message_now(&mut self, message: &Message, buffer: &Buffer) -> bool {
        let Body::Data(bytes) = &message.body else { return false };
        let is_plain = bytes.len() <= buffer.len() && !self.keeps_journal();
        is_plain.then(|| buffer.write(0, bytes)).is_some()
    }

    /// For a message that has been received in that way.
    #[inline]
    pub fn discard(&mut self, message: Message) {
        if let Body::Data(bytes) = message.body
            && bytes.spilled()
        {
            self.state.spares.keep(bytes.into_vec());
        }
    }

    pub fn receive_message(&mut self, message: Message, buffer: Buffer, owner: u32) -> OperationId {
        let id = self.state.new_receive(message.from, message.envelope, buffer, owner);
        self.pair(message, id);
        id
    }

    fn pair(&mut self, message: Message, id: OperationId) {
        let (envelope, len) = message.summary();
        self.state.bind(id, message.from, envelope, len);
        self.state.note(Event::RequestMatchedUnexpected, id);
        match message.body {
            Body::Data(ref bytes) => {
                self.state.operation(id).fill(bytes);
                self.state.end(id, Ending::Received);
                self.discard(message);
            }
            Body::Rts(rts, data) => {
                self.state.operation(id).fill(&data);
                self.answer_rts(id, rts);
                self.flush();
                self.notify_waiters();
            }
        }
    }
}

impl State {
    #[inline(always)]
    fn new_receive(&mut self, from: Peer, pattern: Envelope, buffer: Buffer, owner: u32) -> OperationId {
        let id = OperationId(self.operations.insert_with(
            #[inline(always)]
            || Operation::new(Stage::Posted, from, pattern, buffer, owner),
        ));
        self.note(Event::RequestActivated, id);
        id
    }

    /// Ties a receive to the message that it matched.
    #[inline(always)]
    pub(crate) fn bind(&mut self, id: OperationId, from: Peer, envelope: Envelope, len: usize) -> &mut Operation {
        let receive = self.operation(id);
        (receive.peer, receive.envelope, receive.len, receive.stage) = (from, envelope, len, Stage::Filling);
        receive
    }
}
