//! Checks that a frame makes sense before it is acted on, so that a faulty peer or link ends the job with a message
//! that names it, and never steers this process outside a buffer. A whole eager message needs no check.

use ferrule_btl::Header;
use ferrule_rte::Peer;

use crate::link::Incoming;
use crate::operation::{Operation, Stage};
use crate::wire::{KEY_LEN, Packet, Rts};
use crate::{OperationId, State};

/// No transport's eager limit can be set higher.
const LONGEST_EAGER: u64 = 1 << 30;

impl State {
    /// The error says what the frame was.
    #[inline(always)]
    pub(crate) fn validate(&mut self, from: Peer, header: Header, payload: &[u8]) -> Result<Packet, &'static str> {
        let packet = Packet::decode(header).ok_or("it is of an unknown kind")?;
        let operations = &self.operations;
        let with_peer = |id: OperationId| operations.get(id.0).filter(|operation| operation.peer == from);
        let announced = |id| with_peer(id).filter(|send| send.stage == Stage::RtsSent);
        let has_length = |send: &Operation, len: u64| (1..=send.len as u64).contains(&len);
        let (is_sound, fault) = match packet {
            Packet::Opening(_) => {
                let len = payload.try_into().map_or(0, u64::from_ne_bytes);
                let is_due = matches!(self.links.get(from).incoming, Incoming::Nothing);
                (is_due && (1..=LONGEST_EAGER).contains(&len), "it opens a message out of turn or with a wrong length")
            }
            Packet::Continuation => {
                let missing = match &self.links.get(from).incoming {
                    Incoming::Nothing => None,
                    Incoming::Unmatched { len, bytes, .. } => Some(len - bytes.len()),
                    Incoming::Matched(id) => with_peer(*id).map(|receive| receive.len - receive.moved),
                };
                (missing.is_some_and(|missing| payload.len() <= missing), "it continues a message past its end")
            }
            Packet::Rts(_) => (payload.len() == size_of::<Rts>(), "its RTS has the wrong size"),
            Packet::Synchronous(_) => (payload.len() >= KEY_LEN, "its synchronous message names no send"),
            Packet::Head => (true, ""),
            Packet::Cts { send, len, .. } => {
                (announced(send).is_some_and(|send| has_length(send, len)), "its CTS matches no RTS")
            }
            Packet::Put { send, len, .. } => (
                announced(send).is_some_and(|send| has_length(send, len) && send.buffer.start().is_some()),
                "it asks for a PUT that matches no RTS",
            ),
            Packet::Data { receive } => {
                let is_expected = |receive: &Operation| {
                    receive.peer == from
                        && receive.partner != OperationId(0)
                        && payload.len() <= receive.wanted().saturating_sub(receive.moved)
                };
                // Data may still come for a receive that has ended.
                let receive = operations.get(receive.0).filter(|receive| receive.is_receiving());
                (receive.is_none_or(is_expected), "it holds data that was not asked for")
            }
            Packet::Finished { send } => (
                with_peer(send).is_some_and(|send| matches!(send.stage, Stage::RtsSent | Stage::Accepted)),
                "it finishes a send that is not under way",
            ),
            Packet::Cancelled { send } => (announced(send).is_some(), "it cancels an RTS that is not pending"),
            Packet::Eager(_)
            | Packet::Cancel { .. }
            | Packet::Retract { .. }
            | Packet::Throttle(_)
            | Packet::ActiveMessage { .. } => {
                return Ok(packet);
            }
        };
        if is_sound { Ok(packet) } else { Err(fault) }
    }
}

#[cfg(test)]
mod tests {
    use ferrule_btl::{Frame, Sink};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Buffer, Context, Envelope};

    const LEN: usize = 16;
    const ENVELOPE: Envelope = Envelope { context: Context(0), source: 0, tag: 0 };

    /// A state with an operation in every stage, each with its own part of `memory`, and the keys of those.
    fn busy_state(memory: &mut [[u8; 2 * LEN]; 6]) -> (State, Vec<u64>) {
        let mut state = State::new(0);
        let stages = [Stage::Queued, Stage::RtsSent, Stage::Accepted, Stage::Filling, Stage::Posted, Stage::Posted];
        let start = |(stage, bytes): (Stage, &mut [u8; 2 * LEN])| {
            // SAFETY: the tests keep the memory for as long as the state.
            let buffer = unsafe { Buffer::contiguous(bytes.as_mut_ptr(), LEN) };
            let mut operation = Operation::new(stage, Peer(1), ENVELOPE, buffer, 0);
            operation.partner = OperationId((stage == Stage::Filling).into());
            let id = OperationId(state.operations.insert(operation));
            if stage == Stage::Posted {
                state.posted.of(ENVELOPE.context).push(ENVELOPE, id);
            }
            id.0.into()
        };
        let keys = stages.into_iter().zip(memory).map(start).collect();
        (state, keys)
    }

    #[test]
    fn a_send_is_accepted_only_by_its_receiver_and_within_its_length() {
        let mut memory = Default::default();
        let (mut state, keys) = busy_state(&mut memory);
        let mut cts = |from, send: u64, len| {
            let packet =
                Packet::Cts { send: OperationId(send as u32), receive: OperationId(1), len, takes_head: false };
            state.validate(Peer(from), packet.header(), &[]).err()
        };
        assert_eq!(cts(1, keys[1], LEN as u64), None);
        for (from, send, len) in [(2, keys[1], 1), (1, keys[1], LEN as u64 + 1), (1, keys[4], 1), (1, 0, 1)] {
            assert_eq!(cts(from, send, len), Some("its CTS matches no RTS"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn noise_is_refused_or_stays_within_the_buffers(
            frames in prop::collection::vec((1..3u32, 0..16u8, 0..12usize, 0..12usize, 0..12usize, prop_oneof![Just(8), Just(24), 0..40usize]), 0..40),
        ) {
            let mut memory = Default::default();
            let (mut state, mut words) = busy_state(&mut memory);
            words.extend([0, 0, 0, 9, LEN as u64 + 9, u64::MAX]);
            for (from, kind, first, second, filling, len) in frames {
                let header = Header { kind, words: [words[first], words[second]] };
                let payload: Vec<_> = words[filling].to_ne_bytes().into_iter().cycle().take(len).collect();
                let fault = state.validate(Peer(from), header, &payload).err();
                state.deliver(Peer(from), Frame { header, payload: &payload });
                prop_assert_eq!(state.links.get(Peer(from)).malformed.take(), fault);
                prop_assert!(fault.is_none() || state.links.backlog.contains(&Peer(from)));
            }
            prop_assert!(state.operations.iter().all(|(_, operation)| !operation.is_sending() || operation.len <= LEN));
            prop_assert!(memory[..3] == [[0; 2 * LEN]; 3] && memory.iter().all(|bytes| bytes[LEN..] == [0; LEN]));
        }
    }
}
