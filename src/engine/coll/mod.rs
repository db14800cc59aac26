//! Collectives. Each is one `async fn` over a [`Team`], which is run blocking, nonblocking or persistent.

pub mod share;
mod team;

pub use self::team::Team;
use crate::{Buffer, Result};

#[derive(Default)]
pub(crate) struct State {}

/// What collectives keep in each communicator.
#[derive(Default)]
pub(crate) struct PerComm {
    /// Counts the collectives that have started, so that each has a tag of its own.
    started: u32,
}

/// A dissemination barrier.
pub async fn barrier(team: &Team) -> Result<()> {
    let (rank, size) = (team.rank(), team.size());
    let mut distance = 1;
    while distance < size {
        team.send((rank + distance) % size, Buffer::EMPTY).await?;
        team.receive((rank + size - distance) % size, Buffer::EMPTY).await?;
        distance *= 2;
    }
    Ok(())
}

/// A binomial tree.
pub async fn broadcast(team: &Team, buffer: &Buffer, root: usize) -> Result<()> {
    let size = team.size();
    let relative = (team.rank() + size - root) % size;
    let mut distance = if relative == 0 { size.next_power_of_two() } else { 1 << relative.trailing_zeros() };
    if relative != 0 {
        team.receive((relative - distance + root) % size, buffer.clone()).await?;
    }
    while distance > 1 {
        distance /= 2;
        if relative + distance < size {
            team.send((relative + distance + root) % size, buffer.clone()).await?;
        }
    }
    Ok(())
}
