//! Reductions and their operations.

use ferrule_engine::coll::{
    self, Allreduce, Place, Reduce, ReduceScatter, Reducer, Reduction, Role, Scan, op, refuse_alias,
};
use ferrule_engine::handle::Handle;
use ferrule_engine::{Buffer, Result, error, require};

use super::launch;
use crate::arg::coll::*;
use crate::arg::*;

/// The operands of a process that gives `given` items and gets `taken`.
#[inline(always)]
fn operands(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    [given, taken]: [usize; 2],
    datatype: Type,
    op: Op,
    comm: Comm,
) -> Result<Reduction> {
    let output = recvbuf.buffer(taken, datatype)?;
    let input = if sendbuf.is_in_place() {
        Place::of(comm)?.allow_in_place(sendbuf.name)?;
        recvbuf.buffer(given, datatype)?
    } else {
        let input = sendbuf.buffer(given, datatype)?;
        refuse_alias(&input, &output)?;
        input
    };
    Ok(Reduction { reducer: Reducer::new(op, datatype)?, input, output })
}

/// Pattern: Reduce.
#[inline(always)]
pub fn allreduce(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    count: Count,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    launch(Allreduce(operands(sendbuf, recvbuf, [count.0; 2], datatype, op, comm)?), comm, form)
}

/// Pattern: Reduce.
#[inline(always)]
pub fn reduce(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    count: Deferred<Count>,
    datatype: Deferred<Type>,
    op: Deferred<Op>,
    root: Root,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    let place = Place::of(comm)?;
    let role = place.role(root.0)?;
    if role == Role::Idle {
        return launch(coll::Broadcast { buffer: Buffer::EMPTY, role }, comm, form);
    }
    let (Count(count), datatype, op) = (count.0?, datatype.0?, op.0?);
    let reduction = if role == Role::Root && !place.is_inter {
        operands(sendbuf, recvbuf, [count; 2], datatype, op, comm)?
    } else {
        let (input, output) = match role {
            Role::Root => (Buffer::EMPTY, recvbuf.buffer(count, datatype)?),
            _ => (sendbuf.buffer(count, datatype)?, Buffer::EMPTY),
        };
        Reduction { reducer: Reducer::new(op, datatype)?, input, output }
    };
    launch(Reduce { reduction, role }, comm, form)
}

fn reduce_and_scatter(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    counts: impl FnOnce(usize) -> Result<Vec<usize>>,
    datatype: Type,
    op: Op,
    comm: Comm,
) -> Result<ReduceScatter> {
    let place = Place::of(comm)?;
    let counts = counts(place.size)?;
    let total = counts.iter().try_fold(0_usize, |total, &count| total.checked_add(count));
    let total = total.ok_or_else(|| error!(Count, "the counts add up to more than memory can hold"))?;
    Ok(ReduceScatter::new(operands(sendbuf, recvbuf, [total, counts[place.rank]], datatype, op, comm)?, &counts))
}

/// Pattern: ReduceScatter.
pub fn reduce_scatter(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    recvcounts: Array<Count>,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    launch(reduce_and_scatter(sendbuf, recvbuf, |size| read_counts(&recvcounts, size), datatype, op, comm)?, comm, form)
}

/// Pattern: ReduceScatter.
pub fn reduce_scatter_block(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    recvcount: Count,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    launch(reduce_and_scatter(sendbuf, recvbuf, |size| Ok(vec![recvcount.0; size]), datatype, op, comm)?, comm, form)
}

fn prefix(
    is_exclusive: bool,
    sendbuf: ConstChoice,
    recvbuf: Choice,
    Count(count): Count,
    datatype: Type,
    op: Op,
    comm: Comm,
) -> Result<Scan> {
    let place = Place::of(comm)?;
    require!(!place.is_inter, Comm, "comm is an intercommunicator, on which there are no scans");
    let mut reduction = operands(sendbuf, recvbuf, [count, count], datatype, op, comm);
    if is_exclusive && place.rank == 0 {
        // The receive buffer may be null here, but what is wrong on every rank must be refused on this one too.
        if recvbuf.is_null() {
            reduction = operands(sendbuf, recvbuf, [count, 0], datatype, op, comm);
        }
        reduction = reduction.map(|reduction| Reduction { output: Buffer::EMPTY, ..reduction });
    }
    Ok(Scan { reduction: reduction?, is_exclusive })
}

/// Pattern: Reduce.
pub fn scan(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    count: Count,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    launch(prefix(false, sendbuf, recvbuf, count, datatype, op, comm)?, comm, form)
}

/// Pattern: Exscan.
pub fn exscan(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    count: Count,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    launch(prefix(true, sendbuf, recvbuf, count, datatype, op, comm)?, comm, form)
}

pub fn reduce_local(inbuf: ConstChoice, inoutbuf: Choice, count: Count, datatype: Type, op: Op) -> Result<()> {
    let (input, output) = (inbuf.address_of(count.0, datatype)?, inoutbuf.address_of(count.0, datatype)?);
    // SAFETY: the program passed two buffers of these items.
    unsafe { coll::reduce_local(input, output.cast_mut(), count.0, datatype, op) }
}

pub fn op_create(user_fn: OpFunction, commute: Flag, op: Out<Op>) -> Result<()> {
    op.set(op::create(user_fn.0, commute))
}

pub fn op_create_c(user_fn: LargeOpFunction, commute: Flag, op: Out<Op>) -> Result<()> {
    op.set(op::create(user_fn.0, commute))
}

pub fn op_free(op: InOut<Op>) -> Result<()> {
    op::free(op.value)?;
    op.set(Op::NULL)
}

pub fn op_commutative(op: Op, commute: Out<Flag>) -> Result<()> {
    commute.set(op::commutes(op)?)
}
