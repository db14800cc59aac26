//! How a frame begins on a device.

use bytemuck::{Pod, Zeroable};
use ferrule_rte::ProcessName;

use crate::network::FIRST_OWN_KIND;

pub(super) const HEAD_LEN: usize = size_of::<Head>();

/// Kinds of our own, above those of a [`Header`](crate::Header). The first frame to a peer holds our ports, so that it can answer.
pub(super) const INTRODUCTION: u64 = FIRST_OWN_KIND as u64;
/// Its number is how many frames its sender has read. It has no place in the order.
pub(super) const CREDIT: u64 = INTRODUCTION + 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Head {
    pub(super) sender: ProcessName,
    pub(super) number: u64,
    pub(super) kind: u64,
    pub(super) words: [u64; 2],
}

pub(super) fn parse(bytes: &[u8]) -> Option<(Head, &[u8])> {
    let (head, payload) = bytes.split_at_checked(HEAD_LEN)?;
    Some((bytemuck::pod_read_unaligned::<Head>(head), payload)).filter(|(head, _)| head.kind <= CREDIT)
}
