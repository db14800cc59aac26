//! Which of the program's memory a call reads and writes.

use ferrule_datatype::Operation;
use ferrule_engine::PROC_NULL;
use ferrule_engine::handle::OpHandle;
use ferrule_engine::observe::{Items, Transfer, Work};
use ferrule_sys::memcheck;

use super::arguments::{Arguments, BUFFER, RECV, SEND};
use super::collective;
use super::description::{Name, Pattern};

const ORIGIN: [Name; 3] = [Name::OriginAddr, Name::OriginCount, Name::OriginDatatype];
const RESULT: [Name; 3] = [Name::ResultAddr, Name::ResultCount, Name::ResultDatatype];

/// `None` if it has no work, or bad arguments.
pub(super) fn of(pattern: Pattern, arguments: &Arguments) -> Option<Work> {
    let is_process = |partner| arguments.rank(partner) != Some(PROC_NULL);
    let with =
        |partner, names| if is_process(partner) { Some(vec![arguments.items(names)?]) } else { Some(Vec::new()) };
    let work = |transfer, reads, writes| Some(Work { transfer, reads, writes });
    let parts = |partner| {
        let count = arguments.count(Name::Partitions)?.checked_mul(arguments.count(Name::Count)?)?;
        Some(vec![arguments.items_with_count(Name::Buf, count, Name::Datatype).filter(|_| is_process(partner))?])
    };
    let one = |address| arguments.items_with_count(address, 1, Name::Datatype);
    let operand = |items: Option<Items>| {
        items.into_iter().filter(|_| arguments.handle(Name::Op) != Some(OpHandle(Operation::NoOp as u32))).collect()
    };
    let one_sided = |reads, writes| work(Transfer::Other, reads, writes).filter(|_| is_process(Name::TargetRank));
    match pattern {
        Pattern::None => None,
        Pattern::Send => work(Transfer::Messages, with(Name::Dest, BUFFER)?, Vec::new()),
        Pattern::Receive => work(Transfer::Messages, Vec::new(), with(Name::Source, BUFFER)?),
        Pattern::SendReceive => work(Transfer::Messages, with(Name::Dest, SEND)?, with(Name::Source, RECV)?),
        Pattern::SendReceiveReplace => work(Transfer::Messages, with(Name::Dest, BUFFER)?, with(Name::Source, BUFFER)?),
        Pattern::PartitionedSend => work(Transfer::Partitioned, parts(Name::Dest)?, Vec::new()),
        Pattern::PartitionedReceive => work(Transfer::Partitioned, Vec::new(), parts(Name::Source)?),
        Pattern::FileRead => work(Transfer::Other, Vec::new(), vec![arguments.items(BUFFER)?]),
        Pattern::FileWrite => work(Transfer::Other, vec![arguments.items(BUFFER)?], Vec::new()),
        Pattern::Put => one_sided(operand(arguments.items(ORIGIN)), Vec::new()),
        Pattern::Get => one_sided(Vec::new(), vec![arguments.items(ORIGIN)?]),
        Pattern::GetAccumulate => one_sided(operand(arguments.items(ORIGIN)), vec![arguments.items(RESULT)?]),
        Pattern::FetchAndOp => one_sided(operand(one(Name::OriginAddr)), vec![one(Name::ResultAddr)?]),
        Pattern::CompareAndSwap => {
            one_sided(vec![one(Name::OriginAddr)?, one(Name::CompareAddr)?], vec![one(Name::ResultAddr)?])
        }
        collective => collective::work(collective, arguments),
    }
}

/// Memcheck does not see other processes write to a window, so all of its memory is marked as defined.
pub(super) fn expose_window(arguments: &Arguments) {
    let base = arguments.word(Name::Base).or_else(|| arguments.stored_address(Name::BasePtr));
    if let Some((base, size)) = base.and_then(|base| Some((base, arguments.count(Name::Size)?))) {
        memcheck::define(&(base..base.saturating_add(size)));
    }
}
