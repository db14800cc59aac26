//! Collectives on Rust values, for the engine's own protocols. The team must not span two groups.

use bytemuck::Pod;

use super::{Team, doublings};
use crate::{Buffer, Result};

/// Gives every member the root's value.
pub async fn broadcast<T: Pod + Send>(team: &Team, mut value: T, root: usize) -> Result<T> {
    // SAFETY: the value lives in this future, and a transfer ends before it is dropped.
    let buffer = unsafe { Buffer::contiguous((&raw mut value).cast(), size_of::<T>()) };
    super::broadcast(team, &buffer, root).await?;
    Ok(value)
}

/// Gives every member the root's items, however many they are.
pub async fn broadcast_vec<T: Pod + Send>(team: &Team, mut items: Vec<T>, root: usize) -> Result<Vec<T>> {
    let len = broadcast(team, items.len(), root).await?;
    items.resize(len, T::zeroed());
    // SAFETY: as in `broadcast`.
    let buffer = unsafe { Buffer::contiguous(items.as_mut_ptr().cast(), size_of_val(items.as_slice())) };
    super::broadcast(team, &buffer, root).await?;
    Ok(items)
}

/// Gives every member all the members' values, in rank order. Each round doubles the run that a member knows.
pub async fn allgather<T: Pod + Send>(team: &Team, value: T) -> Result<Vec<T>> {
    let (rank, size) = (team.rank(), team.size());
    let mut values = vec![value; size];
    for known in doublings(size) {
        let len = known.min(size - known) * size_of::<T>();
        // SAFETY: the two runs lie apart in the vector, which outlives the transfers.
        let [ours, theirs] =
            [0, known].map(|at| unsafe { Buffer::contiguous(values.as_mut_ptr().add(at).cast(), len) });
        let sending = team.send((rank + size - known) % size, ours);
        crate::p2p::finish_all([sending, team.receive((rank + known) % size, theirs)]).await?;
    }
    values.rotate_right(rank);
    Ok(values)
}

/// Gives every member all the members' lists, in rank order: up a binomial tree to rank 0, and down again.
pub async fn allgather_vec<T: Pod + Send>(team: &Team, items: Vec<T>) -> Result<Vec<Vec<T>>> {
    let (rank, size) = (team.rank(), team.size());
    let mut bytes = [bytemuck::bytes_of(&size_of_val(items.as_slice())), bytemuck::cast_slice(&items)].concat();
    let mut distance = 1;
    while distance < size && rank & distance == 0 {
        if rank + distance < size {
            bytes.extend(team.receive_vec(rank + distance).await?);
        }
        distance *= 2;
    }
    if rank != 0 {
        team.send_slice(rank - distance, &bytes).await?;
    }
    let bytes = broadcast_vec(team, bytes, 0).await?;
    let (mut lists, mut rest) = (Vec::with_capacity(size), bytes.as_slice());
    while let Some((len, after)) = rest.split_first_chunk() {
        let (list, after) = after.split_at(usize::from_ne_bytes(*len));
        lists.push(list.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect());
        rest = after;
    }
    Ok(lists)
}
