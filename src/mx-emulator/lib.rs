//! `libmyriexpress.so` without the hardware: the calls of MX's C API that Ferrule uses, between the processes of one
//! host. It can reorder completions and inject failures; `docs/clusters.md` lists its variables.
//!
//! # Safety
//! Every function asks of its pointers what MX's does.

#![allow(clippy::missing_safety_doc, reason = "the rule above covers them all")]

mod config;
mod endpoint;
mod types;
mod wire;

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use self::config::{Config, Nic};
use self::endpoint::Endpoint;
use self::types::*;

type Handle = *const Mutex<Endpoint>;
/// One more than the request's index, so that it is never null.
type Request = usize;
type ErrorHandler = Option<unsafe extern "C" fn(*const c_char, Code) -> Code>;

static CONFIG: OnceLock<Config> = OnceLock::new();
static ERROR_HANDLER: Mutex<ErrorHandler> = Mutex::new(None);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a call's body, and gives its error to the handler. As in MX, the default one ends the process.
fn call(name: &str, body: impl FnOnce() -> Result<(), Code>) -> Code {
    let Err(code) = body() else { return SUCCESS };
    let Some(handler) = *lock(&ERROR_HANDLER) else {
        eprintln!("MX emulator: {name} failed with code {code}");
        std::process::exit(255);
    };
    let name = CString::new(name).expect("a call's name has no null");
    // SAFETY: the program registered a handler of this type.
    unsafe { handler(name.as_ptr(), code) }
}

fn nic(board: u64) -> Result<&'static Nic, Code> {
    CONFIG.get().ok_or(NOT_INITIALIZED)?.nics.get(board as usize).ok_or(BOARD_UNKNOWN)
}

unsafe fn segments<'a>(list: *const Segment, count: u32) -> &'a [Segment] {
    // SAFETY: the program passed that many.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(list, count as usize) } }
}

#[unsafe(no_mangle)]
pub extern "C" fn mx_set_error_handler(handler: ErrorHandler) -> ErrorHandler {
    std::mem::replace(&mut lock(&ERROR_HANDLER), handler)
}

#[unsafe(no_mangle)]
pub extern "C" fn mx__init_api(version: c_int) -> Code {
    call("mx_init", || {
        let config = Config::load().inspect_err(|why| eprintln!("MX emulator: {why}")).map_err(|_| FAILURE)?;
        match version >> 8 {
            3 if config.nics.is_empty() => Err(NO_DEV),
            3 => CONFIG.set(config).map_err(|_| ALREADY_INITIALIZED),
            _ => Err(BAD_LIB_VERSION),
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_get_info(
    _: Handle,
    key: c_int,
    board: Option<&u32>,
    _: u32,
    value: &mut u32,
    room: u32,
) -> Code {
    const NIC_COUNT: c_int = 1;
    const LINE_SPEED: c_int = 16;
    call("mx_get_info", || {
        *value = match key {
            _ if room < 4 => Err(BAD_INFO_LENGTH),
            NIC_COUNT => CONFIG.get().map(|config| config.nics.len() as u32).ok_or(NOT_INITIALIZED),
            LINE_SPEED => nic((*board.ok_or(BAD_INFO_LENGTH)?).into()).map(|nic| nic.speed),
            _ => Err(BAD_INFO_KEY),
        }?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_open_board(board: c_int, handle: &mut c_int) -> Code {
    call("mx_open_board", || nic(board as u64).map(|_| *handle = board))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx__get_mapper_state(_: c_int, state: &mut MapperState) -> Code {
    call("mx__get_mapper_state", || {
        let [_, high, middle, low] = nic(state.board.into())?.mapper.to_be_bytes();
        state.mac = [0, 0x60, 0xdd, high, middle, low];
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_open_endpoint(
    board: u32,
    number: u32,
    key: u32,
    _: *mut c_void,
    _: u32,
    out: &mut Handle,
) -> Code {
    const ANY: u32 = u32::MAX;
    call("mx_open_endpoint", || {
        let board = if board == ANY { 0 } else { board.into() };
        nic(board)?;
        // Numbers that start from the process id are not taken over by another job as soon as they are closed.
        let (first, count) = if number == ANY { (u64::from(std::process::id()) << 8, 256) } else { (number.into(), 1) };
        let config = CONFIG.get().ok_or(NOT_INITIALIZED)?;
        *out = Box::into_raw(Box::new(Mutex::new(
            Endpoint::open(config, FIRST_NIC + board, first..first + count, key).ok_or(BUSY)?,
        )));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_close_endpoint(endpoint: Box<Mutex<Endpoint>>) -> Code {
    drop(endpoint);
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_get_endpoint_addr(endpoint: &Mutex<Endpoint>, address: &mut Address) -> Code {
    *address = lock(endpoint).address;
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_decompose_endpoint_addr(address: Address, nic: &mut u64, number: &mut u32) -> Code {
    (*nic, *number) = (address.nic, address.endpoint as u32);
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_register_unexp_handler(
    endpoint: &Mutex<Endpoint>,
    handler: Option<UnexpectedHandler>,
    context: usize,
) -> Code {
    lock(endpoint).handler = handler.map(|handler| (handler, context));
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_iconnect(
    endpoint: &Mutex<Endpoint>,
    nic: u64,
    number: u32,
    key: u32,
    bits: u64,
    context: usize,
    out: &mut Request,
) -> Code {
    call("mx_iconnect", || {
        nic.checked_sub(FIRST_NIC).filter(|board| *board < 256).ok_or(NIC_NOT_FOUND)?;
        *out = lock(endpoint).connect(Address { nic, endpoint: number.into() }, key, bits, context) + 1;
        Ok(())
    })
}

/// Only requests to connect are ever cancelled here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_cancel(endpoint: &Mutex<Endpoint>, request: &Request, is_cancelled: &mut u32) -> Code {
    *is_cancelled = lock(endpoint).cancel(request.wrapping_sub(1)).into();
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_isend(
    endpoint: &Mutex<Endpoint>,
    list: *const Segment,
    count: u32,
    to: Address,
    bits: u64,
    context: usize,
    out: &mut Request,
) -> Code {
    // SAFETY: passed on from the program.
    *out = unsafe { lock(endpoint).send(segments(list, count), to, bits, context) } + 1;
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_irecv(
    endpoint: &Mutex<Endpoint>,
    list: *const Segment,
    count: u32,
    bits: u64,
    mask: u64,
    context: usize,
    out: &mut Request,
) -> Code {
    call("mx_irecv", || {
        if bits & !mask != 0 {
            return Err(BAD_MATCH_MASK);
        }
        // SAFETY: passed on from the program.
        *out = unsafe { lock(endpoint).receive(segments(list, count), bits, mask, context) } + 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_ipeek(endpoint: &Mutex<Endpoint>, out: &mut Request, found: &mut u32) -> Code {
    *found = lock(endpoint).peek().map(|request| *out = request + 1).is_some().into();
    SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mx_test(
    endpoint: &Mutex<Endpoint>,
    request: &Request,
    status: &mut Status,
    ended: &mut u32,
) -> Code {
    call("mx_test", || {
        *ended = lock(endpoint).test(request.wrapping_sub(1))?.map(|outcome| *status = outcome).is_some().into();
        Ok(())
    })
}
