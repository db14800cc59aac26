//! Prefix reductions: in each step a member's partial result comes to cover twice as many of the ranks before it.

use super::scratch::{Scratch, Span};
use super::sm::Ring;
use super::steps::{Steps, doublings};
use super::{Collective, Family, Reduction, Team};
use crate::Result;

pub struct Scan {
    /// In an exclusive scan, rank 0 has no output.
    pub reduction: Reduction,
    pub is_exclusive: bool,
}

impl Collective for Scan {
    #[inline(always)]
    fn family(&self) -> Family {
        Family::Scan
    }

    fn calls_program(&self) -> bool {
        self.reduction.reducer.is_programs()
    }

    fn run_alone(&self) -> Option<Result<()>> {
        if !self.is_exclusive {
            self.reduction.keep_input();
        }
        Some(Ok(()))
    }

    async fn run(&self, team: &Team, _: Option<&mut Ring>) -> Result<()> {
        let packed = self.reduction.pack();
        let (mut value, output) = (packed.input, packed.output);
        let scratch = Scratch::new(output.len());
        let incoming = scratch.span();
        let mut steps = Steps::new(team);
        let (rank, size) = steps.position();
        // An exclusive scan is an inclusive one among the ranks from 1 on, of the operands moved up by one.
        let first = usize::from(self.is_exclusive);
        if self.is_exclusive {
            if shift(&mut steps, 0, 1, value, incoming).await {
                output.copy_from(incoming);
            }
            value = output;
        }
        if rank >= first {
            for distance in doublings(size - first) {
                if shift(&mut steps, first, distance, value, incoming).await {
                    self.reduction.reducer.apply(incoming, value, output);
                    value = output;
                }
            }
            output.copy_from(value);
        }
        self.reduction.unpack(&packed, steps.outcome())
    }
}

/// Moves values `distance` ranks up among the ranks from `first` on, and says whether a good one came.
async fn shift(steps: &mut Steps<'_>, first: usize, distance: usize, value: Span, incoming: Span) -> bool {
    let (rank, size) = steps.position();
    let send = (rank + distance < size).then(|| steps.start_send(rank + distance, value.buffer()));
    let receives = rank >= first + distance;
    if receives {
        steps.receive(rank - distance, incoming.buffer()).await;
    }
    if let Some(send) = send {
        steps.finish(send).await;
    }
    receives && steps.is_ok()
}
