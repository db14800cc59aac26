//! The kinds of collective call. The kind is part of a collective's tag, so members that are in different calls never
//! take each other's messages: they wait, and the deadlock's report names the calls.

#[derive(Clone, Copy)]
pub enum Family {
    /// Making a communicator, a window or a file.
    Creation,
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Neighbours,
    /// The vote on a pool of shared memory.
    Setup,
    /// Waking a member that waits on a ring.
    Wakeup,
}

impl Family {
    /// How many low bits of a tag it takes.
    pub(super) const BITS: u32 = 4;

    const NAMES: [&str; 12] = [
        "a constructor",
        "MPI_Barrier",
        "MPI_Bcast",
        "MPI_Gather",
        "MPI_Scatter",
        "MPI_Allgather",
        "MPI_Alltoall",
        "MPI_Reduce",
        "MPI_Allreduce",
        "MPI_Reduce_scatter",
        "MPI_Scan",
        "a neighbourhood collective",
    ];

    /// Counts a call, and returns its tag.
    #[inline(always)]
    pub(super) fn next_tag(self, calls: &mut u32) -> i32 {
        *calls = calls.wrapping_add(1);
        (*calls << Self::BITS & i32::MAX as u32) as i32 | self as i32
    }

    /// The tag of this family for the same call.
    pub(super) fn retag(self, tag: i32) -> i32 {
        tag >> Self::BITS << Self::BITS | self as i32
    }

    /// The call that a collective's message with this tag belongs to, or one of its forms.
    pub(crate) fn name_in(tag: i32) -> &'static str {
        Self::NAMES.get(tag as usize % (1 << Self::BITS)).unwrap_or(&"a collective")
    }
}
