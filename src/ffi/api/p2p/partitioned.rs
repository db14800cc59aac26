//! Partitioned communication.

use ferrule_engine::p2p::Partner;
use ferrule_engine::p2p::partitioned::{self, Partitions};
use ferrule_engine::{Result, require};

use crate::arg::*;

fn partitions_at(buf: Address, partitions: Natural, count: LargeCount, datatype: Type) -> Result<Partitions> {
    let datatype = ferrule_engine::types::committed_datatype(datatype)?;
    // SAFETY: the program passed this buffer for the life of the request.
    unsafe { Partitions::new(buf.0 as *const u8, partitions, count.0, datatype) }
}

/// Also: MPI_Psend_init_c.
/// Pattern: PartitionedSend.
/// Effect: Persistent.
pub fn psend_init(
    buf: ConstAddress,
    partitions: Natural,
    count: LargeCount,
    datatype: Type,
    dest: Dest,
    tag: Tag,
    comm: Comm,
    _info: Hints,
    request: Out<Request>,
) -> Result<()> {
    let data = partitions_at(buf, partitions, count, datatype)?;
    request.set(partitioned::send_init(data, Partner { comm, rank: dest.0, tag: tag.0 })?)
}

/// Wildcards are not allowed here.
///
/// Also: MPI_Precv_init_c.
/// Pattern: PartitionedReceive.
/// Effect: Persistent.
pub fn precv_init(
    buf: Address,
    partitions: Natural,
    count: LargeCount,
    datatype: Type,
    source: Dest,
    tag: Tag,
    comm: Comm,
    _info: Hints,
    request: Out<Request>,
) -> Result<()> {
    let data = partitions_at(buf, partitions, count, datatype)?;
    request.set(partitioned::receive_init(data, Partner { comm, rank: source.0, tag: tag.0 })?)
}

#[inline(always)]
pub fn pready(partition: Int, request: Request) -> Result<()> {
    partitioned::ready(request, [(partition, partition)])
}

pub fn pready_range(partition_low: Int, partition_high: Int, request: Request) -> Result<()> {
    require!(
        partition_low <= partition_high,
        Arg,
        "partition_low is {partition_low}, but partition_high is {partition_high}"
    );
    partitioned::ready(request, [(partition_low, partition_high)])
}

pub fn pready_list(length: Natural, partitions: Array<Int>, request: Request) -> Result<()> {
    partitioned::ready(request, partitions.read(length)?.into_iter().map(|partition| (partition, partition)))
}

/// Polling: Once.
pub fn parrived(request: Request, partition: Int, flag: Out<Flag>) -> Result<()> {
    flag.set(partitioned::arrived(request, partition)?)
}
