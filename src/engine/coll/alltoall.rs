//! All-to-all exchanges.

use super::scratch::Scratch;
use super::sm::Ring;
use super::steps::{Batch, HANDSHAKE_LEN, Steps, compare_handshakes, copy_own, doublings, write_handshake};
use super::{Blocks, Collective, Family, Team};
use crate::Result;

/// With how many partners a member has messages under way at once.
const WINDOW: usize = 32;
/// In a team larger than the window, blocks up to this long are forwarded in bundles, which takes log P messages.
const BUNDLED: usize = 256;

pub struct Alltoall {
    /// `None` if it is in place.
    pub outgoing: Option<Blocks>,
    pub incoming: Blocks,
}

impl Collective for Alltoall {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Alltoall
    }

    fn run_alone(&self) -> Option<Result<()>> {
        Some(self.outgoing.as_ref().map_or(Ok(()), |own| copy_own(0, &own.get(0), &self.incoming.get(0))))
    }

    async fn run(&self, team: &Team, _: Option<&mut Ring>) -> Result<()> {
        let mut steps = Steps::new(team);
        let local_size = team.own_side().map(|side| side.size());
        if let Some(len) = self.incoming.even_len().filter(|_| local_size.is_none() && team.size() > WINDOW) {
            if len <= BUNDLED {
                self.bruck(&mut steps, len).await;
                return steps.outcome();
            }
            confirm_no_bruck(&mut steps).await;
            if !steps.is_ok() {
                return steps.outcome();
            }
        }
        match &self.outgoing {
            Some(outgoing) => exchange(&mut steps, local_size, outgoing, &self.incoming).await,
            None => self.in_place(&mut steps).await,
        }
        steps.outcome()
    }
}

impl Alltoall {
    /// Swaps with one partner at a time, so only one block is ever copied aside.
    async fn in_place(&self, steps: &mut Steps<'_>) {
        let (rank, size) = steps.position();
        for partner in (0..size).map(|step| (step + size - rank) % size).filter(|&partner| partner != rank) {
            let block = self.incoming.get(partner);
            let copy = Scratch::packed(&block);
            steps.swap(partner, copy.span().buffer(), partner, block).await;
        }
    }

    /// Bruck's algorithm: a block that has `n` ranks to go moves in the steps whose distances add up to `n`.
    async fn bruck(&self, steps: &mut Steps<'_>, len: usize) {
        let (rank, size) = steps.position();
        let [held, sent, received] = [(); 3].map(|()| Scratch::new(size * len + 1));
        let slot = |scratch: &Scratch, index: usize| scratch.span().part(index * len..(index + 1) * len);
        let outgoing = self.outgoing.as_ref().unwrap_or(&self.incoming);
        for ahead in 0..size {
            steps.copy(&outgoing.get((rank + ahead) % size), &slot(&held, ahead).buffer());
        }
        for distance in doublings(size) {
            let moving = || (0..size).filter(move |ahead| ahead & distance != 0).enumerate();
            moving().for_each(|(index, ahead)| slot(&sent, index).copy_from(slot(&held, ahead)));
            let mut total = moving().count() * len;
            if total == HANDSHAKE_LEN {
                sent.span().part(total..total + 1).copy_from(slot(&held, 0).first(1));
                total += 1;
            }
            let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
            steps.swap(to, sent.span().first(total).buffer(), from, received.span().first(total).buffer()).await;
            moving().for_each(|(index, ahead)| slot(&held, ahead).copy_from(slot(&received, index)));
        }
        for ahead in (0..size).filter(|_| steps.is_ok()) {
            slot(&held, ahead).unpack(&self.incoming.get((rank + size - ahead) % size), 0);
        }
    }
}

/// Takes the steps of the bundled algorithm with handshakes, which fails everywhere if any member is bundling.
async fn confirm_no_bruck(steps: &mut Steps<'_>) {
    let (rank, size) = steps.position();
    let scratch = Scratch::new(2 * HANDSHAKE_LEN);
    let (sent, received) = (scratch.span().first(HANDSHAKE_LEN), scratch.span().part(HANDSHAKE_LEN..2 * HANDSHAKE_LEN));
    write_handshake(sent, 0);
    for distance in doublings(size) {
        steps.swap((rank + distance) % size, sent.buffer(), (rank + size - distance) % size, received.buffer()).await;
        if steps.is_ok() {
            steps.note(compare_handshakes(sent, received));
        }
    }
}

/// Sends every block directly. `local_size` is given if the team spans two groups.
pub(super) async fn exchange(steps: &mut Steps<'_>, local_size: Option<usize>, outgoing: &Blocks, incoming: &Blocks) {
    let (rank, size) = steps.position();
    let modulus = size.max(local_size.unwrap_or(0));
    let mut batch = Batch::new();
    for first in (usize::from(local_size.is_none())..modulus.max(2)).step_by(WINDOW) {
        // Both groups of an intercommunicator count from 0, so their windows line up too.
        let distances = first..modulus.min(first + WINDOW);
        let sources =
            distances.clone().map(|distance| (rank + modulus - distance) % modulus).filter(|&from| from < size);
        batch.extend(sources.map(|from| steps.start_receive(from, incoming.get(from))));
        let targets = distances.map(|distance| (rank + distance) % modulus).filter(|&to| to < size);
        batch.extend(targets.map(|to| steps.start_send(to, outgoing.get(to))));
        if first == 1 {
            steps.copy(&outgoing.get(rank), &incoming.get(rank));
        }
        steps.finish_all(&mut batch).await;
    }
}
