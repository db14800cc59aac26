//! The `mx` device: Myrinet Express, one endpoint on each NIC.

mod api;
mod connect;
mod settings;

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use crossbeam_queue::SegQueue;

use self::api::{Address, Api, Code, Endpoint, MapperState, Segment, Status, check};
use self::connect::Connections;
use super::{Action, CLASS_MASK, Device, Event, FRAME, Port, Remote, Settings, Work};

struct Mx {
    api: &'static Api,
    endpoint: Endpoint,
    port: Port,
    connections: Connections,
    /// Filled by the unexpected handler, which Myricom's library may call from a thread of its own.
    unexpected: Box<SegQueue<Vec<u8>>>,
}

// SAFETY: an MX endpoint may be used from any thread.
unsafe impl Send for Mx {}

/// The default handler would end the process.
extern "C" fn return_errors(_: *mut c_char, code: Code) -> Code {
    code
}

/// Consumes a frame that came in one packet. Any other message is left for a receive.
unsafe extern "C" fn on_unexpected(queue: *mut c_void, _: Address, bits: u64, len: u32, data: *mut c_void) -> c_int {
    if bits & CLASS_MASK != FRAME || data.is_null() {
        return 0;
    }
    // SAFETY: the queue outlives the endpoint, and MX passes `len` bytes.
    unsafe {
        (*queue.cast::<SegQueue<Vec<u8>>>()).push(std::slice::from_raw_parts(data.cast(), len as usize).to_vec())
    };
    1
}

pub(crate) fn open() -> Result<(Vec<Box<dyn Device>>, Settings), String> {
    let path = settings::LIBRARY.text();
    let api = Api::load(&path).map_err(|error| format!("btl_mx_library is {path}: {error}"))?;
    // SAFETY: these are the first calls that MX asks for.
    let code = unsafe {
        (api.set_error_handler)(return_errors);
        (api.init)(api::API_VERSION)
    };
    check("mx_init", if code == api::ALREADY_INITIALIZED { api::SUCCESS } else { code })
        .map_err(|why| format!("{path}: {why}"))?;

    // MX shows bonded NICs as the first of each group.
    let bonding = settings::BONDING.get() as u32;
    let nics = info(api, api::NIC_COUNT, None)?;
    let boards = (0..nics / bonding).map(|group| (group * bonding, mapper_of(api, group * bonding)));
    let wanted = boards.filter(|(_, mapper)| settings::is_wanted(*mapper)).take(settings::MAX_NICS.get() as usize);
    let open = |(board, mapper)| Mx::open(api, board, mapper, bonding).map(|mx| Box::new(mx) as Box<dyn Device>);
    let devices = wanted.map(open).collect::<Result<Vec<_>, _>>()?;
    if devices.is_empty() {
        return Err(format!(
            "none of the {nics} cards is left by btl_mx_if_include, btl_mx_if_exclude and btl_mx_bonding"
        ));
    }
    Ok((devices, settings::transport_settings()))
}

fn info(api: &Api, key: c_int, mut board: Option<u32>) -> Result<u32, String> {
    let (mut value, (input, input_len)) = (0, board.as_mut().map_or((null_mut(), 0), |board| (board as *mut u32, 4)));
    // SAFETY: both places have the lengths given.
    check("mx_get_info", unsafe { (api.get_info)(null_mut(), key, input, input_len, &mut value, 4) }).map(|()| value)
}

/// The low three bytes of the MAC of the NIC's mapper, which tell its network, or 0 if the library cannot say.
fn mapper_of(api: &Api, board: u32) -> u32 {
    let (Some(open_board), Some(get_state)) = (api.open_board, api.get_mapper_state) else { return 0 };
    let (mut handle, mut state) = (0, MapperState::default());
    state.board = board;
    // SAFETY: each call fills the place that it is given.
    let known = unsafe {
        open_board(board as c_int, &mut handle) == api::SUCCESS && get_state(handle, &mut state) == api::SUCCESS
    };
    if known { u32::from_be_bytes([0, state.mac[3], state.mac[4], state.mac[5]]) } else { 0 }
}

impl Mx {
    fn open(api: &'static Api, board: u32, mapper: u32, bonding: u32) -> Result<Self, String> {
        let (generation, bandwidth) = match info(api, api::LINE_SPEED, Some(board)) {
            Ok(0) => (0xaa, 2000),
            Ok(1) => (0xbb, 10_000),
            _ => (0xcc, 2000),
        };
        let (key, mut endpoint) = (settings::KEY.get() as u32, null_mut());
        // SAFETY: there are no parameters, and the endpoint is stored in its place.
        check("mx_open_endpoint", unsafe {
            (api.open_endpoint)(board, api::ANY_ENDPOINT, key, null_mut(), 0, &mut endpoint)
        })?;
        let port = Port {
            network: generation << 24 | mapper,
            bandwidth: bandwidth * bonding,
            longest_message: 1 << 30,
            address: Vec::new(),
        };
        let mut mx = Self { api, endpoint, port, connections: Connections::default(), unexpected: Box::default() };

        let (mut address, mut nic, mut number) = (Address::default(), 0, 0);
        // SAFETY: the endpoint is open, each result has its place, and the boxed queue outlives the endpoint.
        unsafe {
            check("mx_get_endpoint_addr", (api.get_endpoint_addr)(endpoint, &mut address))?;
            check("mx_decompose_endpoint_addr", (api.decompose_endpoint_addr)(address, &mut nic, &mut number))?;
            if settings::USE_HANDLER.is_on() {
                let register = api
                    .register_unexp_handler
                    .ok_or("btl_mx_register_unexp is set, but the library has no handlers")?;
                check(
                    "mx_register_unexp_handler",
                    register(endpoint, on_unexpected, (&raw mut *mx.unexpected).cast()),
                )?;
            }
        }
        mx.port.address = [&nic.to_be_bytes()[..], &number.to_be_bytes()].concat();
        Ok(mx)
    }

    /// The status of a request that has ended, which is then released.
    fn next_ended(&mut self) -> Option<Status> {
        let (mut request, mut status, mut found) = (null_mut(), Status::default(), 0);
        // SAFETY: the endpoint is open, and a peek names a request that is then tested once.
        let ended = unsafe {
            (self.api.ipeek)(self.endpoint, &mut request, &mut found) == api::SUCCESS
                && found != 0
                && (self.api.test)(self.endpoint, &mut request, &mut status, &mut found) == api::SUCCESS
        };
        (ended && found != 0).then_some(status)
    }
}

impl Drop for Mx {
    fn drop(&mut self) {
        // SAFETY: the endpoint is open, and is not used again.
        unsafe { (self.api.close_endpoint)(self.endpoint) };
    }
}

impl Device for Mx {
    fn port(&self) -> Port {
        self.port.clone()
    }

    fn connect(&mut self, address: &[u8]) -> Result<Option<Remote>, String> {
        let parts = address.split_first_chunk().and_then(|(nic, number)| Some((*nic, number.try_into().ok()?)));
        let to = parts.map(|(nic, number)| (u64::from_be_bytes(nic), u32::from_be_bytes(number)));
        self.connections.advance(self.api, self.endpoint, to.ok_or("its address is malformed")?)
    }

    unsafe fn post(&mut self, &Work { token, start, len, bits, action }: &Work) -> Result<bool, String> {
        let (mut segment, mut request) = (Segment { start, len: len as u32 }, null_mut());
        // SAFETY: the caller keeps the memory until the request ends; MX copies the segment list.
        let (call, code) = unsafe {
            match action {
                Action::Send(remote) => {
                    let to = self.connections.address_of(remote);
                    ("mx_isend", (self.api.isend)(self.endpoint, &mut segment, 1, to, bits, token, &mut request))
                }
                Action::Receive { mask } => {
                    ("mx_irecv", (self.api.irecv)(self.endpoint, &mut segment, 1, bits, mask, token, &mut request))
                }
            }
        };
        if code == api::NO_RESOURCES { Ok(false) } else { check(call, code).map(|()| true) }
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        while let Some(status) = self.next_ended() {
            if self.connections.take_status(&status) {
                events.push(Event::Answered);
                continue;
            }
            // Open-MX reports a truncated long message as a success.
            let outcome = match status.code {
                api::SUCCESS if status.transferred_len < status.message_len => {
                    Err(api::describe_status(api::TRUNCATED))
                }
                api::SUCCESS => Ok(status.transferred_len as usize),
                code => Err(api::describe_status(code)),
            };
            events.push(Event::Ended { token: status.context, outcome });
        }
        events.extend(std::iter::from_fn(|| self.unexpected.pop()).map(Event::Unexpected));
    }
}
