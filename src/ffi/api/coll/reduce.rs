//! Reductions and their operations.

use ferrule_engine::coll::{
    self, Allreduce, Held, Lifetime, Place, Reduce, ReduceScatter, Reducer, Reduction, Role, Scan, op, refuse_alias,
};
use ferrule_engine::handle::Handle;
use ferrule_engine::{Buffer, Error, Result, Run, error, require};

use super::launch;
use crate::arg::coll::*;
use crate::arg::*;

/// The operands of a plain call.
#[derive(Clone, Copy)]
struct Operands<'a> {
    reducer: &'a Held<Reducer>,
    input: Run,
    output: Run,
}

impl<'a> Operands<'a> {
    /// For a process that gives `given` items and gets `taken`.
    #[inline(always)]
    fn of(
        sendbuf: ConstChoice,
        recvbuf: Choice,
        [given, taken]: [usize; 2],
        datatype: Type,
        reducer: &'a Held<Reducer>,
    ) -> Option<Self> {
        let output = recvbuf.run(0, taken, datatype)?;
        let input = if sendbuf.is_in_place() { recvbuf } else { sendbuf }.run(0, given, datatype)?;
        (sendbuf.is_in_place() || input.address(0) != output.address(0)).then_some(Self { reducer, input, output })
    }

    #[inline(always)]
    fn reduction(self, lifetime: Lifetime) -> Reduction {
        // SAFETY: an attempt ends before the call does.
        let reducer = unsafe { self.reducer.again(lifetime) };
        Reduction { reducer, input: self.input.into(), output: self.output.into() }
    }

    /// The same for a process that gets no result.
    #[inline(always)]
    fn only_given(self, lifetime: Lifetime) -> Reduction {
        let Reduction { reducer, input, .. } = self.reduction(lifetime);
        Reduction { reducer, input, output: Buffer::EMPTY }
    }

    #[inline(always)]
    fn reduce_to_all(self, comm: Comm, form: &CollectiveForm) -> Option<Result<()>> {
        plain!(comm, form, |lifetime| Allreduce(self.reduction(lifetime)))
    }

    #[inline(always)]
    fn reduce_to_root(self, role: Role, comm: Comm, form: &CollectiveForm) -> Option<Result<()>> {
        let Role::Member { root } = role else {
            return plain!(comm, form, |lifetime| Reduce { reduction: self.reduction(lifetime), role: Role::Root });
        };
        plain!(comm, form, |lifetime| Reduce { reduction: self.only_given(lifetime), role: Role::Member { root } })
    }
}

/// The operands of any process that gives `given` items and gets `taken`.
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
    if (!sendbuf.is_in_place() || Place::within(comm).is_some())
        && let Ok(reducer) = Reducer::new(op, datatype)
        && let Some(operands) = Operands::of(sendbuf, recvbuf, [count.0; 2], datatype, &reducer)
        && let Some(outcome) = operands.reduce_to_all(comm, &form)
    {
        return outcome;
    }
    any_allreduce([sendbuf, recvbuf], count.0, datatype, op, comm, form)
}

#[inline(never)]
fn any_allreduce(
    [sendbuf, recvbuf]: [Choice; 2],
    count: usize,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    reduce_pairs([sendbuf, recvbuf], count, datatype, op, None, comm, &form)
        .unwrap_or_else(|| launch(Allreduce(operands(sendbuf, recvbuf, [count; 2], datatype, op, comm)?), comm, form))
}

/// Makes a plain call of a short blocking reduction of [`PackedPairs`], to all processes if it has no role.
#[inline(always)]
fn reduce_pairs(
    [sendbuf, recvbuf]: [Choice; 2],
    count: usize,
    datatype: Type,
    op: Op,
    role: Option<Role>,
    comm: Comm,
    form: &CollectiveForm,
) -> Option<Result<()>> {
    let (has_result, mut pairs) = (!matches!(role, Some(Role::Member { .. })), PackedPairs::empty());
    let is_amiss = has_result && (recvbuf.is_null() || recvbuf.is_in_place() || recvbuf.is_same_as(sendbuf));
    Place::within(comm).filter(|_| matches!(form, Form::Blocking) && !is_amiss)?;
    let run = pairs.pack(if has_result && sendbuf.is_in_place() { recvbuf } else { sendbuf }, count, datatype)?;
    let operands = Operands { reducer: &Reducer::new(op, datatype).ok()?, input: run, output: run };
    let outcome = match role {
        Some(role) => operands.reduce_to_root(role, comm, form)?,
        None => operands.reduce_to_all(comm, form)?,
    };
    if has_result && outcome.is_ok() {
        pairs.unpack(recvbuf, count);
    }
    Some(outcome)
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
    if let (&Ok(Count(count)), &Ok(datatype), &Ok(op)) = (&count.0, &datatype.0, &op.0)
        && let Some(outcome) = plain_reduce([sendbuf, recvbuf], count, datatype, op, root.0, comm, &form)
    {
        return outcome;
    }
    any_reduce([sendbuf, recvbuf], count, datatype, op, root, comm, form)
}

#[inline(always)]
fn plain_reduce(
    [sendbuf, recvbuf]: [Choice; 2],
    count: usize,
    datatype: Type,
    op: Op,
    root: i32,
    comm: Comm,
    form: &CollectiveForm,
) -> Option<Result<()>> {
    let (role, reducer) = (Place::within(comm)?.plain_role(root)?, &Reducer::new(op, datatype).ok()?);
    let operands = if role == Role::Root {
        Operands::of(sendbuf, recvbuf, [count; 2], datatype, reducer)?
    } else {
        let input = sendbuf.run(0, count, datatype)?;
        Operands { reducer, input, output: input }
    };
    operands.reduce_to_root(role, comm, form)
}

#[inline(never)]
fn any_reduce(
    [sendbuf, recvbuf]: [Choice; 2],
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
    if let Some(outcome) = reduce_pairs([sendbuf, recvbuf], count, datatype, op, Some(role), comm, &form) {
        return outcome;
    }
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

#[cold]
fn too_many_items() -> Error {
    error!(Count, "the counts add up to more than memory can hold")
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
    let Place { rank, size, .. } = Place::of(comm)?;
    let mut bounds = Vec::<usize>::with_capacity(size + 1);
    bounds.push(0);
    for (index, count) in recvcounts.iter(size)?.enumerate() {
        bounds.push(bounds[index].checked_add(count?.0).ok_or_else(too_many_items)?);
    }
    let reduction = operands(sendbuf, recvbuf, [bounds[size], bounds[rank + 1] - bounds[rank]], datatype, op, comm)?;
    launch(ReduceScatter::uneven(reduction, bounds), comm, form)
}

/// Pattern: ReduceScatter.
#[inline(always)]
pub fn reduce_scatter_block(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    recvcount: Count,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    let total = recvcount.0.checked_mul(Place::of(comm)?.size).ok_or_else(too_many_items)?;
    if Place::within(comm).is_some()
        && let Ok(reducer) = Reducer::new(op, datatype)
        && let Some(operands) = Operands::of(sendbuf, recvbuf, [total, recvcount.0], datatype, &reducer)
        && let Some(outcome) = plain!(comm, &form, |lifetime| ReduceScatter::even(operands.reduction(lifetime)))
    {
        return outcome;
    }
    launch(ReduceScatter::even(operands(sendbuf, recvbuf, [total, recvcount.0], datatype, op, comm)?), comm, form)
}

#[inline(always)]
fn plain_prefix(
    is_exclusive: bool,
    [sendbuf, recvbuf]: [Choice; 2],
    count: usize,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: &CollectiveForm,
) -> Option<Result<()>> {
    let (rank, reducer) = (Place::within(comm)?.rank, Reducer::new(op, datatype).ok()?);
    let operands = Operands::of(sendbuf, recvbuf, [count; 2], datatype, &reducer)?;
    if is_exclusive && rank == 0 {
        return plain!(comm, form, |lifetime| Scan { reduction: operands.only_given(lifetime), is_exclusive: true });
    }
    plain!(comm, form, |lifetime| Scan { reduction: operands.reduction(lifetime), is_exclusive })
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
#[inline(always)]
pub fn scan(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    count: Count,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    match plain_prefix(false, [sendbuf, recvbuf], count.0, datatype, op, comm, &form) {
        Some(outcome) => outcome,
        None => launch(prefix(false, sendbuf, recvbuf, count, datatype, op, comm)?, comm, form),
    }
}

/// Pattern: Exscan.
#[inline(always)]
pub fn exscan(
    sendbuf: ConstChoice,
    recvbuf: Choice,
    count: Count,
    datatype: Type,
    op: Op,
    comm: Comm,
    form: CollectiveForm,
) -> Result<()> {
    match plain_prefix(true, [sendbuf, recvbuf], count.0, datatype, op, comm, &form) {
        Some(outcome) => outcome,
        None => launch(prefix(true, sendbuf, recvbuf, count, datatype, op, comm)?, comm, form),
    }
}

#[inline(always)]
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
