//! Which of the program's memory a call reads and writes.

use ferrule_datatype::Operation;
use ferrule_engine::PROC_NULL;
use ferrule_engine::handle::OpHandle;
use ferrule_engine::observe::{Items, Nature, Work};
use ferrule_sys::memcheck;

use super::arguments::Arguments;
use super::collective;

pub(super) const BUFFER: [&str; 3] = ["buf", "count", "datatype"];
pub(super) const SEND: [&str; 3] = ["sendbuf", "sendcount", "sendtype"];
pub(super) const RECV: [&str; 3] = ["recvbuf", "recvcount", "recvtype"];
const ORIGIN: [&str; 3] = ["origin_addr", "origin_count", "origin_datatype"];
const RESULT: [&str; 3] = ["result_addr", "result_count", "result_datatype"];

/// `None` if it has no work, or bad arguments.
pub(super) fn of(arguments: &Arguments) -> Option<Work> {
    let is_there = |partner| arguments.rank(partner) != Some(PROC_NULL);
    let with = |partner, names| if is_there(partner) { Some(vec![arguments.items(names)?]) } else { Some(Vec::new()) };
    let work = |nature, reads, writes| Some(Work { nature, reads, writes });
    let parts = |partner| {
        let count = arguments.count("partitions")?.checked_mul(arguments.count("count")?)?;
        Some(vec![arguments.so_many("buf", count, "datatype").filter(|_| is_there(partner))?])
    };
    match arguments.site.operation {
        "send" | "ssend" | "bsend" | "rsend" => work(Nature::Messages, with("dest", BUFFER)?, Vec::new()),
        "recv" | "irecv" | "recv_init" | "mrecv" | "imrecv" => {
            work(Nature::Messages, Vec::new(), with("source", BUFFER)?)
        }
        "sendrecv" | "isendrecv" => work(Nature::Messages, with("dest", SEND)?, with("source", RECV)?),
        "sendrecv_replace" | "isendrecv_replace" => {
            work(Nature::Messages, with("dest", BUFFER)?, with("source", BUFFER)?)
        }
        "psend_init" => work(Nature::Partitioned, parts("dest")?, Vec::new()),
        "precv_init" => work(Nature::Partitioned, Vec::new(), parts("source")?),
        name if name.starts_with("file_") && name != "file_open" => {
            let data = vec![arguments.items(BUFFER)?];
            let (reads, writes) = if name.contains("write") { (data, Vec::new()) } else { (Vec::new(), data) };
            work(Nature::Other, reads, writes)
        }
        _ if arguments.word("target_rank").is_some() => {
            let (reads, writes) = one_sided(arguments).filter(|_| is_there("target_rank"))?;
            work(Nature::Other, reads, writes)
        }
        _ => collective::work(arguments),
    }
}

fn one_sided(arguments: &Arguments) -> Option<(Vec<Items>, Vec<Items>)> {
    let one = |address| arguments.so_many(address, 1, "datatype");
    let has_operand = arguments.handle("op") != Some(OpHandle(Operation::NoOp as u32));
    let operand = |items: Option<Items>| items.into_iter().filter(|_| has_operand).collect();
    Some(match arguments.site.operation {
        "get" | "rget" => (Vec::new(), vec![arguments.items(ORIGIN)?]),
        "get_accumulate" | "rget_accumulate" => (operand(arguments.items(ORIGIN)), vec![arguments.items(RESULT)?]),
        "fetch_and_op" => (operand(one("origin_addr")), vec![one("result_addr")?]),
        "compare_and_swap" => (vec![one("origin_addr")?, one("compare_addr")?], vec![one("result_addr")?]),
        _ => (operand(arguments.items(ORIGIN)), Vec::new()),
    })
}

/// Other processes write to a window unseen, so memcheck must take all of it for defined.
pub(super) fn expose_window(arguments: &Arguments) {
    let base = match arguments.site.operation {
        "win_create" | "win_attach" => arguments.word("base"),
        "win_allocate" | "win_allocate_shared" => arguments.stored_address("baseptr"),
        _ => None,
    };
    if let Some((base, size)) = base.and_then(|base| Some((base, arguments.count("size")?))) {
        memcheck::define(&(base..base.saturating_add(size)));
    }
}
