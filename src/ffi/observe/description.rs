//! What `apigen` says of each export. These constants hold no pointers, so they need no relocations at start-up.

use ferrule_engine::handle::Kind;
use ferrule_engine::observe::{Effect, Polling};

pub struct Description {
    pub effect: Effect,
    pub pattern: Pattern,
    pub polling: Polling,
    /// It is the `_c` form of another function.
    pub is_large_count: bool,
    /// It adds `size` bytes to a window, at `base` or at the address that it stores in `baseptr`.
    pub exposes_memory: bool,
}

/// How a call moves the program's data. All forms of an operation share one pattern, such as `Gather` for
/// `MPI_Igatherv`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    None,
    Send,
    Receive,
    SendReceive,
    SendReceiveReplace,
    PartitionedSend,
    PartitionedReceive,
    FileRead,
    FileWrite,
    /// Also an accumulation.
    Put,
    Get,
    GetAccumulate,
    FetchAndOp,
    CompareAndSwap,
    /// A collective over its first communicator that moves none of the program's data. A call that makes a
    /// communicator, window or file from a communicator has this pattern, unless it is labelled `None`.
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    /// Also `MPI_Allreduce` and `MPI_Scan`, which have no root.
    Reduce,
    Exscan,
    ReduceScatter,
    NeighborAllgather,
    NeighborAlltoall,
}

pub type Parameter = (Name, Access);

/// The C names of the parameters that the observer reads. `apigen` matches them regardless of case and underscores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Buf,
    Count,
    Datatype,
    Partitions,
    Dest,
    Source,
    Root,
    Op,
    SendBuf,
    SendCount,
    SendType,
    SendCounts,
    SendTypes,
    SDispls,
    RecvBuf,
    RecvCount,
    RecvType,
    RecvCounts,
    RecvTypes,
    RDispls,
    Displs,
    OriginAddr,
    OriginCount,
    OriginDatatype,
    ResultAddr,
    ResultCount,
    ResultDatatype,
    CompareAddr,
    TargetRank,
    Base,
    BasePtr,
    Size,
    Other,
}

/// How a parameter is passed, and what the call does with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Plain,
    /// An array of 64-bit numbers.
    WideArray,
    /// A communicator, passed by value.
    Comm,
    /// A request, passed by value, whose status the call returns.
    Inspected,
    /// The address at which the call stores a new handle.
    Out(Kind),
    /// The address of a handle that the call may free. For requests, a parameter before it is the length of an array.
    InOut(Kind),
}
