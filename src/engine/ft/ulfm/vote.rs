//! What a member brings to an agreement. Votes merge, and the merger of all that were heard is the decision.

use std::collections::BTreeSet;

/// Members are named by their places in the agreement's list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Vote {
    /// The program's flag for each group. A member sets all the bits of the other group's.
    pub(super) flags: [u64; 2],
    /// An unused context.
    pub(super) context: u64,
    pub(super) revoked: bool,
    /// Every agreement with a lower number is over, so no one will ask for its decision again.
    pub(super) first_open: u64,
    pub(super) failed: BTreeSet<u64>,
    pub(super) acknowledged: BTreeSet<u64>,
}

impl Vote {
    /// Merging it changes nothing, unless failures are acknowledged.
    pub(super) fn blank() -> Self {
        let (failed, acknowledged) = Default::default();
        Self { flags: [u64::MAX; 2], context: u64::MAX, revoked: false, first_open: u64::MAX, failed, acknowledged }
    }

    pub(super) fn merge(mut self, other: &Self) -> Self {
        self.flags = [0, 1].map(|side| self.flags[side] & other.flags[side]);
        self.context = self.context.min(other.context);
        self.revoked |= other.revoked;
        self.first_open = self.first_open.min(other.first_open);
        self.failed.extend(&other.failed);
        self.acknowledged.retain(|member| other.acknowledged.contains(member));
        self
    }

    pub(super) fn encode(&self) -> Vec<u64> {
        let head = [self.context, self.revoked.into(), self.first_open, self.failed.len() as u64];
        self.flags.iter().chain(&head).chain(&self.failed).chain(&self.acknowledged).copied().collect()
    }

    pub(super) fn decode(words: &[u64]) -> Option<Self> {
        let (&[first, second, context, revoked, first_open, failures], rest) = words.split_first_chunk()?;
        let (failed, acknowledged) = rest.split_at_checked(failures as usize)?;
        let [failed, acknowledged] = [failed, acknowledged].map(|members| members.iter().copied().collect());
        Some(Self { flags: [first, second], context, revoked: revoked != 0, first_open, failed, acknowledged })
    }
}
