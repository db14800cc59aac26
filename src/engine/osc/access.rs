//! Puts, gets and accumulates. Common ones take a [shortcut](super::shortcut), or the [short], [plain] or [derived] path.
//! The rest is checked here, becomes a [`Job`], and is done at once, queued or sent to the target.

use ferrule_datatype::{Datatype, Operation, Predefined};
use smallvec::SmallVec;

use super::job::{Action, Job, Place};
use super::memory::{self, Memory};
use super::queue::Access;
use super::{Window, derived, plain, short};
use crate::handle::{TypeHandle, WinHandle};
use crate::object::attribute::WinFlavor;
use crate::{Buffer, Result, types, with};

/// Data at the origin, as the program names it.
#[derive(Clone, Copy)]
pub struct Items {
    pub address: usize,
    pub count: usize,
    pub datatype: TypeHandle,
}

/// Data at the target, as the program names it. The rank may be `MPI_PROC_NULL`.
#[derive(Clone, Copy)]
pub struct Target {
    pub window: WinHandle,
    pub rank: i32,
    pub displacement: i64,
    pub count: usize,
    pub datatype: TypeHandle,
}

impl Target {
    /// A copy made field by field. Passing it to a call does not force the original into memory.
    #[inline(always)]
    pub(super) fn rebuilt(self) -> Self {
        let Self { window, rank, displacement, count, datatype } = self;
        Self { window, rank, displacement, count, datatype }
    }
}

impl Items {
    pub const NONE: Items = Items { address: 0, count: 0, datatype: TypeHandle(Predefined::Byte as u32) };

    unsafe fn resolve(self, name: &'static str) -> Result<(Buffer, Datatype)> {
        let (address, datatype) = (self.address as *const u8, committed(self.datatype)?);
        types::check_extent(address, self.count, &datatype, name)?;
        // SAFETY: passed on from the caller.
        Ok((unsafe { Buffer::typed(address, self.count, &datatype) }, datatype))
    }
}

fn committed(handle: TypeHandle) -> Result<Datatype> {
    crate::types::committed_datatype(handle)
}

/// # Safety
/// The origin's memory must stay valid, and be left alone as MPI requires, until the access is complete.
pub unsafe fn put(origin: Items, target: Target) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe { plain_or_checked(Action::Put, origin, None, target) }
}

/// # Safety
/// As for [`put`].
pub unsafe fn get(origin: Items, target: Target) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe { plain_or_checked(Action::Get, Items::NONE, Some(origin), target) }
}

/// # Safety
/// As for [`put`], for `origin` and `result`.
#[inline(always)]
pub unsafe fn accumulate(operation: Operation, origin: Items, result: Option<Items>, target: Target) -> Result<()> {
    let is_allowed = operation != Operation::NoOp || result.is_some();
    require!(is_allowed, Op, "op is MPI_NO_OP, which is only for calls that fetch");
    // SAFETY: passed on from the caller.
    unsafe {
        if short::accumulate(operation, &origin, result.as_ref(), &target) {
            return Ok(());
        }
        let origin = if operation == Operation::NoOp { Items::NONE } else { origin };
        issue(Action::Accumulate(operation), origin, result, target)
    }
}

/// An accumulate that fetches one item of a predefined type.
///
/// # Safety
/// As for [`accumulate`].
#[inline(always)]
pub unsafe fn fetch_and_op(operation: Operation, origin: usize, result: usize, target: Target) -> Result<()> {
    if Predefined::from_code(target.datatype.0).is_none() {
        require_one_element(target.datatype)?;
    }
    let item = |address| Items { address, count: 1, datatype: target.datatype };
    // SAFETY: passed on from the caller.
    unsafe { accumulate(operation, item(origin), Some(item(result)), target) }
}

/// Unnamed predefined types, such as those of `MPI_Type_create_f90_integer`, have the handles of derived ones.
#[cold]
fn require_one_element(handle: TypeHandle) -> Result<Datatype> {
    let datatype = committed(handle)?;
    let is_one = datatype.kernel(Operation::Replace).is_some_and(|kernel| kernel.packed().stride() == datatype.size());
    require!(is_one, Type, "datatype is a derived type, but must be a predefined one");
    Ok(datatype)
}

/// # Safety
/// As for [`put`], for one item at each of the three addresses.
#[inline(always)]
pub unsafe fn compare_and_swap(origin: usize, compare: usize, result: usize, target: Target) -> Result<()> {
    let is_plain = Predefined::from_code(target.datatype.0).is_some_and(Predefined::is_discrete);
    // SAFETY: passed on from the caller.
    unsafe {
        if is_plain
            && ![origin, compare, result].contains(&0)
            && short::compare_and_swap(origin, compare, result, &target)
        {
            return Ok(());
        }
        issue_compare_and_swap(origin, compare, result, target.rebuilt())
    }
}

#[inline(never)]
unsafe fn issue_compare_and_swap(origin: usize, compare: usize, result: usize, target: Target) -> Result<()> {
    let item = |address| Items { address, count: 1, datatype: target.datatype };
    let named =
        Predefined::from_code(target.datatype.0).filter(|item| item.is_discrete() && origin != 0 && compare != 0);
    // SAFETY: passed on from the caller. Operands this short are copied before `issue` returns.
    unsafe {
        let size = match named {
            Some(item) => item.size(),
            None => {
                let is_discrete = require_one_element(target.datatype)?.uniform().is_some_and(Predefined::is_discrete);
                require!(is_discrete, Type, "datatype must be an integer, logical or byte type");
                item(origin).resolve("origin_addr").and(item(compare).resolve("compare_addr"))?.0.len()
            }
        };
        let mut operands = SmallVec::<[u8; 32]>::new();
        for operand in [origin, compare] {
            operands.extend_from_slice(std::slice::from_raw_parts(operand as *const u8, size));
        }
        let both = Items { address: operands.as_ptr() as usize, count: operands.len(), ..Items::NONE };
        issue(Action::CompareAndSwap, both, Some(item(result)), target)
    }
}

/// The other paths. The arguments are stored for the call only here, so that the short paths keep them in registers.
#[inline(always)]
unsafe fn issue(action: Action, origin: Items, result: Option<Items>, target: Target) -> Result<()> {
    std::hint::cold_path();
    let rebuilt = |Items { address, count, datatype }| Items { address, count, datatype };
    // SAFETY: passed on from the caller.
    unsafe { issue_apart(action, rebuilt(origin), result.map(rebuilt), target.rebuilt()) }
}

#[inline(never)]
unsafe fn issue_apart(action: Action, origin: Items, result: Option<Items>, target: Target) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe { plain_or_checked(action, origin, result, target) }
}

#[inline(always)]
unsafe fn plain_or_checked(action: Action, origin: Items, result: Option<Items>, target: Target) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        match plain::access(action, origin, result, target) {
            Some(outcome) => outcome,
            None if derived::access(action, origin, result, target).is_some() => Ok(()),
            None => check_and_issue(action, origin, result, target),
        }
    }
}

#[inline(never)]
unsafe fn check_and_issue(action: Action, origin: Items, result: Option<Items>, target: Target) -> Result<()> {
    let (window, rank, is_active) = with(|engine| {
        let entry = engine.win(target.window)?;
        let rank = entry.member("target_rank", target.rank)?;
        if let Some(rank) = rank {
            let is_open = entry.is_open_to(entry.ports[rank].claim);
            require!(is_open, RmaSync, "target_rank is {rank}, but no access epoch is open on that rank");
        }
        // SAFETY: it is used only during this call.
        Ok((unsafe { entry.borrow_window() }, rank, !entry.is_passive()))
    })?;
    let result_name = if action == Action::Get { "origin_addr" } else { "result_addr" };
    // SAFETY: passed on from the caller.
    let ((operand, operand_type), (fetched, result_type)) =
        unsafe { (origin.resolve("origin_addr")?, result.unwrap_or(Items::NONE).resolve(result_name)?) };
    let datatype = committed(target.datatype)?;
    let Some(rank) = rank else { return Ok(()) };

    let place = window.place(rank, &target, datatype)?;
    let (sent, room) = (operand.len(), place.len());
    let fits = sent <= room || action == Action::CompareAndSwap;
    require!(fits, Truncate, "the origin has {sent} bytes, but the target holds only {room}");
    let fits = result.is_none() || room <= fetched.len();
    require!(fits, Truncate, "the target has {room} bytes, but {result_name} holds only {}", fetched.len());
    let job = Job { action, place, operand, result: result.map(|_| fetched) };
    if job.len() == 0 {
        return Ok(());
    }
    if let Action::Accumulate(operation) = action {
        let operand_type = (sent > 0).then_some(("origin_datatype", &operand_type));
        let others = operand_type.into_iter().chain(result.map(|_| ("result_datatype", &result_type)));
        check_operation(operation, &job.place.datatype, others)?;
    }
    let region = match window.control {
        Some(_) => window.attached_region(rank, &job.place)?.ok_or_else(|| super::regions::unattached(rank))?,
        None => Default::default(),
    };
    window.submit(rank, job, is_active)?;
    with(|engine| {
        let entry = engine.win(target.window)?;
        (entry.issued, entry.stored, entry.ports[rank].region) = (true, true, region);
        Ok(())
    })
}

fn check_operation<'a>(
    operation: Operation,
    target: &Datatype,
    others: impl Iterator<Item = (&'a str, &'a Datatype)>,
) -> Result<()> {
    let element = |datatype: &Datatype| {
        datatype.kernel(Operation::Replace).map(|kernel| (datatype.uniform(), kernel.packed().stride()))
    };
    require!(element(target).is_some(), Type, "target_datatype must be made of one predefined type");
    let name = target.uniform().map_or("pairs of a value and an index", Predefined::name);
    for (argument, other) in others {
        require!(element(other) == element(target), Type, "{argument} must be made of {name}, as target_datatype is");
    }
    require!(target.kernel(operation).is_some(), Op, "op is {}, which is not defined for {name}", operation.name());
    Ok(())
}

impl Window {
    /// Where the target's data lies, which is checked against the window's size unless the window is dynamic.
    fn place(&self, rank: usize, target: &Target, datatype: Datatype) -> Result<Place> {
        let (Target { displacement, count, .. }, member) = (*target, &self.members[rank]);
        let is_dynamic = self.flavor == WinFlavor::Dynamic;
        require!(displacement >= 0 || is_dynamic, Disp, "target_disp is {displacement}, but must not be negative");
        let fits = count.checked_mul(datatype.size()).is_some_and(|len| isize::try_from(len).is_ok());
        let Some((low, span)) = datatype.footprint(count).filter(|_| fits) else {
            return Err(error!(Count, "target_count is {count}, and that many items are more than memory can hold"));
        };
        let offset = i128::from(displacement) * member.unit as i128;
        let (first, size) = (offset + low as i128, member.size);
        let last = first + span as i128 - 1;
        let is_inside = is_dynamic || span == 0 || first >= 0 && last < size as i128;
        require!(
            is_inside,
            RmaRange,
            "the access covers bytes {first} to {last}, but rank {rank} exposes {size} bytes"
        );
        Ok(Place { offset: offset as usize, count, datatype })
    }

    fn submit(&self, rank: usize, job: Job, is_active: bool) -> Result<()> {
        let member = &self.members[rank];
        match &member.memory {
            _ if self.control.is_none() => self.send(rank, job),
            Memory::Private(pid, neighbour) => {
                let first = job.place.datatype.dense(job.place.count);
                let address = member.base.wrapping_add(job.place.offset).wrapping_add_signed(first.unwrap_or(0));
                let mut cursor = first.is_none().then(|| job.place.cursor());
                let element = job.kernel().and_then(|kernel| Some((job.place.datatype.element()?, kernel.stride())));
                let (action, len, operand, result) = (job.action, job.len(), &job.operand, job.result.as_ref());
                let access =
                    Access { action, address, layout: cursor.as_mut(), len, element, operand, result, is_active };
                neighbour.submit(*pid, access).map_err(|cause| memory::unreachable(rank, &cause))
            }
            _ => {
                self.perform(rank, &job);
                Ok(())
            }
        }
    }
}
