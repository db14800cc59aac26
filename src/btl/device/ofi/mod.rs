//! The `ofi` device: a reliable datagram endpoint of libfabric, through its tagged interface.
//!
//! We offer providers both modes of context, and every way of registering memory that tagged messages can need.

mod api;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null, null_mut};

use ferrule_sys::tunable::Kind;
use ferrule_sys::{host, tunable};

use self::api::{AddressVector, Api, Domain, Endpoint, Fabric, Info, Object, Queue, Region};
use super::{Action, Device, Event, Port, Remote, Settings, Work};

tunable!(
    LIBRARY,
    "btl_ofi_library",
    Kind::Text { default: "libfabric.so.1", check: |_| Ok(()) },
    "The libfabric to load."
);
tunable!(
    PROVIDER,
    "btl_ofi_provider",
    Kind::Text { default: "", check: |_| Ok(()) },
    "The libfabric provider, such as `verbs;ofi_rxm`. Empty means `FI_PROVIDER`, or else the first that drives a fabric's hardware."
);
tunable!(
    ALWAYS_REGISTER,
    "btl_ofi_register",
    Kind::Flag { default: false },
    "Whether to register memory with libfabric even if the provider does not ask for it."
);
tunable!(
    EAGER_LIMIT,
    "btl_ofi_eager_limit",
    Kind::Bytes { default: 32 << 10, min: 0, max: 1 << 30 },
    "The longest message sent over libfabric without waiting for its receive."
);

tunable!(
    CONNECT_TIMEOUT,
    "btl_ofi_connect_timeout",
    Kind::Number { default: 30, min: 1, max: 1 << 20 },
    "How many seconds the first message to a peer over libfabric may take."
);

/// The providers that run only on a fabric's hardware. The others do, or may do, TCP or UDP in software. They take one
/// interface, which may lead nowhere, and gain nothing over our own TCP.
const HARDWARE: [&str; 6] = ["verbs", "efa", "cxi", "opx", "psm2", "gni"];

/// With our head, this is within what the common providers send without a rendezvous of their own.
const LONGEST_PAYLOAD: usize = (16 << 10) - 256;

const POSTED_RECEIVES: usize = 64;
const READY_CONTEXTS: usize = 2 * POSTED_RECEIVES;

/// Whether libfabric is worth loading unasked, which is slow: there is a fabric's NIC, or the user named a provider.
pub(crate) fn is_likely() -> bool {
    let has_nics = |class| std::fs::read_dir(format!("/sys/class/{class}")).is_ok_and(|mut nics| nics.next().is_some());
    !PROVIDER.text().is_empty() || ["infiniband", "cxi"].into_iter().any(has_nics)
}

/// An open object, closed when dropped.
struct Owned<T>(*mut Object<T>);

impl<T> Owned<T> {
    /// `open` stores the object in the place that it is given, or fails.
    fn open(api: &Api, call: &str, open: impl FnOnce(*mut *mut Object<T>) -> i32) -> Result<Self, String> {
        let mut object = null_mut();
        api.check(call, open(&mut object)).map(|()| Self(object))
    }

    fn get(&self) -> &Object<T> {
        // SAFETY: the object is open, and the fields that we declare never change.
        unsafe { &*self.0 }
    }

    fn bind<U>(&self, api: &Api, other: &Owned<U>, flags: u64) -> Result<(), String> {
        // SAFETY: both objects are open.
        api.check("fi_bind", unsafe { (self.get().base.bind)(self.0.cast(), other.0.cast(), flags) })
    }

    fn enable(&self, api: &Api) -> Result<(), String> {
        // SAFETY: the object is open.
        api.check("fi_enable", unsafe { (self.get().base.control)(self.0.cast(), api::ENABLE, null_mut()) })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and is not used again.
        unsafe { (self.get().base.close)(self.0.cast()) };
    }
}

type OwnedRegion = Owned<*mut c_void>;

/// The context of a piece of work. The provider may use the front of it until the work ends.
#[derive(Default)]
#[repr(C)]
struct Context {
    scratch: [usize; 8],
    token: usize,
    region: Option<OwnedRegion>,
}

/// The objects are in the order in which they must be closed.
struct Ofi {
    endpoint: Owned<api::EndpointTables>,
    /// Registered for good, by start.
    regions: BTreeMap<usize, OwnedRegion>,
    queue: Owned<&'static api::QueueOps>,
    addresses: Owned<&'static api::AddressVectorOps>,
    domain: Owned<api::DomainTables>,
    _fabric: Owned<&'static api::FabricOps>,
    api: &'static Api,
    port: Port,
    mr_mode: i32,
    next_key: u64,
    #[expect(clippy::vec_box, reason = "the provider holds the address of one that is in use")]
    spare_contexts: Vec<Box<Context>>,
}

// SAFETY: the domain was opened for calls from any thread, one at a time.
unsafe impl Send for Ofi {}

/// `is_only_network` says that the user has left no other, and so accepts any provider if there is no hardware.
pub(crate) fn open(is_only_network: bool) -> Result<(Vec<Box<dyn Device>>, Settings), String> {
    let path = LIBRARY.text();
    let (api, info) = keeping_signal_handlers(|| {
        let api = Api::load(&path).map_err(|error| format!("btl_ofi_library is {path}: {error}"))?;
        choose(api, is_only_network).map(|info| (api, info))
    })?;
    // The description is never freed, since some providers go on pointing into it.
    // SAFETY: `choose` returns a description from this library.
    let device = unsafe { Ofi::open(api, info) }?;
    let settings = Settings {
        eager_limit: EAGER_LIMIT.get() as usize,
        longest_payload: LONGEST_PAYLOAD.min(device.port.longest_message / 2),
        shortest_put: LONGEST_PAYLOAD + 1,
        posted_receives: POSTED_RECEIVES,
        most_fragments: 256,
        connect_timeout: Some(&CONNECT_TIMEOUT),
        for_self: false,
        for_host: false,
    };
    Ok((vec![Box::new(device)], settings))
}

/// The libraries of some providers take over the signals of a crash as they load, even if they are never used, and turn
/// it into an ordinary exit.
fn keeping_signal_handlers<T>(load: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGINT, libc::SIGTERM];
    let actions = signals.map(|signal| {
        let mut action = MaybeUninit::uninit();
        // SAFETY: there is room for the action.
        unsafe { libc::sigaction(signal, null(), action.as_mut_ptr()) };
        action
    });
    let loaded = load();
    for (signal, action) in signals.into_iter().zip(actions) {
        // SAFETY: the call above filled it.
        unsafe { libc::sigaction(signal, action.as_ptr(), null_mut()) };
    }
    loaded
}

fn choose(api: &Api, is_only_network: bool) -> Result<*mut Info, String> {
    let provider = PROVIDER.text();
    let name = CString::new(provider.as_str()).map_err(|error| error.to_string())?;
    let mut found = null_mut();
    // SAFETY: `fi_dupinfo` of nothing is a blank description with all its parts, which owns the copied name.
    let code = unsafe {
        let hints = (api.dup_info)(null()).as_mut().ok_or("fi_allocinfo: out of memory")?;
        (hints.caps, hints.mode) = (api::TAGGED, api::MODE_CONTEXT | api::MODE_CONTEXT2);
        (*hints.endpoint).kind = api::EP_RDM;
        let domain = &mut *hints.domain;
        (domain.threading, domain.resource_mgmt) = (api::THREAD_DOMAIN, api::RM_ENABLED);
        domain.mr_mode = api::MR_LOCAL | api::MR_VIRT_ADDR | api::MR_ALLOCATED | api::MR_PROV_KEY | api::MR_ENDPOINT;
        if !provider.is_empty() {
            (*hints.fabric).provider = libc::strdup(name.as_ptr());
        }
        let code = (api.get_info)(api::VERSION, null_mut(), null_mut(), 0, hints, &mut found);
        (api.free_info)(hints);
        code
    };
    let refusal =
        |cause| format!("btl_ofi_provider is \"{provider}\", and no such provider has tagged messages here ({cause})");
    api.check("fi_getinfo", code).map_err(refusal)?;
    // SAFETY: the descriptions are a list that ends in null, and each names its provider.
    let offers: Vec<_> = unsafe {
        let list = std::iter::successors(NonNull::new(found), |info| NonNull::new(info.as_ref().next));
        list.map(|info| (info.as_ptr(), CStr::from_ptr((*info.as_ref().fabric).provider).to_string_lossy())).collect()
    };
    // libfabric has applied the variable. After `^` it only leaves providers out.
    let is_named = !provider.is_empty()
        || std::env::var("FI_PROVIDER").is_ok_and(|list| !list.is_empty() && !list.starts_with('^'));
    let names: Vec<_> = offers.iter().map(|(_, name)| &**name).collect();
    pick(&names, is_named, is_only_network).map(|index| offers[index].0)
}

/// `offers` are the providers in libfabric's order, and there is at least one.
fn pick(offers: &[&str], is_named: bool, is_only_network: bool) -> Result<usize, String> {
    let works = |name: &&str| !name.contains("ofi_rxd");
    let is_hardware = |name: &&str| works(name) && name.split(';').any(|part| HARDWARE.contains(&part));
    let first = offers[0];
    match offers.iter().position(is_hardware) {
        Some(hardware) if !is_named => Ok(hardware),
        None if !is_named && !is_only_network => Err(format!(
            "libfabric finds no fabric's hardware; to use its provider {first}, name that in btl_ofi_provider"
        )),
        _ => offers.iter().position(works).ok_or_else(|| {
            format!("jobs stall on the provider {first}; name another in btl_ofi_provider, such as tcp;ofi_rxm")
        }),
    }
}

impl Ofi {
    /// # Safety
    /// `info` must be a description from this library, which is never freed.
    unsafe fn open(api: &'static Api, info: *mut Info) -> Result<Self, String> {
        // SAFETY: each call is given the description or an open object, and a place for what it opens.
        unsafe {
            let fabric =
                Owned::open(api, "fi_fabric", |out: *mut *mut Fabric| (api.fabric)((*info).fabric, out, null_mut()))?;
            let domain = Owned::open(api, "fi_domain", |out: *mut *mut Domain| {
                (fabric.get().own.domain)(fabric.0, info, out, null_mut())
            })?;
            let ops = domain.get().own.ops;
            let mut attr = api::AddressVectorAttr { kind: (*(*info).domain).av_type, ..Default::default() };
            let addresses = Owned::open(api, "fi_av_open", |out: *mut *mut AddressVector| {
                (ops.av_open)(domain.0, &mut attr, out, null_mut())
            })?;
            let mut attr = api::QueueAttr { size: 4096, format: api::CQ_FORMAT_MSG, ..Default::default() };
            let queue = Owned::open(api, "fi_cq_open", |out: *mut *mut Queue| {
                (ops.cq_open)(domain.0, &mut attr, out, null_mut())
            })?;
            let endpoint = Owned::open(api, "fi_endpoint", |out: *mut *mut Endpoint| {
                (ops.endpoint)(domain.0, info, out, null_mut())
            })?;
            endpoint.bind(api, &addresses, 0)?;
            endpoint.bind(api, &queue, api::SEND | api::RECV)?;
            endpoint.enable(api)?;

            let (mut address, mut len) = (vec![0; 256], 256);
            api.check("fi_getname", (endpoint.get().own.naming.get_name)(endpoint.0, address.as_mut_ptr(), &mut len))?;
            address.truncate(len);
            let provider = CStr::from_ptr((*(*info).fabric).provider);
            log::debug!("libfabric's provider is {provider:?}");
            let longest_message = (*(*info).endpoint).max_msg_size.min(1 << 30);
            // There is one NIC, so its bandwidth is never weighed against another's.
            let port = Port { network: host::digest(&provider) as u32, bandwidth: 0, longest_message, address };
            let mr_mode = (*(*info).domain).mr_mode | if ALWAYS_REGISTER.is_on() { api::MR_LOCAL } else { 0 };
            Ok(Self {
                endpoint,
                regions: BTreeMap::new(),
                queue,
                addresses,
                domain,
                _fabric: fabric,
                api,
                port,
                mr_mode,
                next_key: 0,
                spare_contexts: std::iter::repeat_with(Box::default).take(READY_CONTEXTS).collect(),
            })
        }
    }

    /// `None` if the provider needs no registration.
    fn register(&mut self, start: usize, len: usize, access: u64) -> Result<Option<OwnedRegion>, String> {
        if self.mr_mode & api::MR_LOCAL == 0 {
            return Ok(None);
        }
        self.next_key += 1;
        let register = self.domain.get().own.memory.register;
        // SAFETY: the domain is open, and the memory stays until the region is closed.
        let open = |out: *mut *mut Region| unsafe {
            register(self.domain.0, start, len, access, 0, self.next_key, 0, out, null_mut())
        };
        let region = Owned::open(self.api, "fi_mr_reg", open)?;
        if self.mr_mode & api::MR_ENDPOINT != 0 {
            region.bind(self.api, &self.endpoint, 0)?;
            region.enable(self.api)?;
        }
        Ok(Some(region))
    }

    /// The token of work that has ended.
    fn release(&mut self, context: usize) -> usize {
        // SAFETY: the provider returns each context that `post` leaked once.
        let mut context = unsafe { Box::from_raw(context as *mut Context) };
        context.region = None;
        self.spare_contexts.push_mut(context).token
    }
}

impl Device for Ofi {
    fn port(&self) -> Port {
        self.port.clone()
    }

    fn connect(&mut self, address: &[u8]) -> Result<Option<Remote>, String> {
        // The provider reads as many bytes as its addresses have, so a short one is padded.
        let (address, mut remote) = ([address, &[0; 256]].concat(), 0);
        // SAFETY: the vector is open, and there is one address and one place.
        let inserted = unsafe {
            (self.addresses.get().own.insert)(self.addresses.0, address.as_ptr(), 1, &mut remote, 0, null_mut())
        };
        self.api
            .check("fi_av_insert", if inserted == 0 { -libc::EADDRNOTAVAIL } else { inserted })
            .map(|()| Some(Remote(remote)))
    }

    fn expect_reuse(&mut self, memory: &[u8]) {
        // If this fails, so will the registration for the first work, which can report it.
        if let Ok(Some(region)) = self.register(memory.as_ptr() as usize, memory.len(), api::SEND | api::RECV) {
            self.regions.insert(memory.as_ptr() as usize, region);
        }
    }

    unsafe fn post(&mut self, &Work { token, start, len, bits, action }: &Work) -> Result<bool, String> {
        let access = if matches!(action, Action::Send(_)) { api::SEND } else { api::RECV };
        let region = if self.regions.contains_key(&start) { None } else { self.register(start, len, access)? };
        let descriptor = region.as_ref().or(self.regions.get(&start)).map_or(null_mut(), |region| region.get().own);
        let mut context = self.spare_contexts.pop().unwrap_or_default();
        *context = Context { scratch: [0; 8], token, region };
        let opaque = Box::into_raw(context).cast::<c_void>();
        let (endpoint, tagged) = (self.endpoint.0, self.endpoint.get().own.tagged);
        // SAFETY: the caller keeps the memory, and the context lives until the work ends.
        let (call, code) = unsafe {
            match action {
                Action::Send(Remote(to)) => {
                    ("fi_tsend", (tagged.send)(endpoint, start, len, descriptor, to, bits, opaque))
                }
                Action::Receive { mask } => {
                    let ignored = !mask & (u64::MAX >> 16);
                    let source = api::ANY_ADDRESS;
                    ("fi_trecv", (tagged.receive)(endpoint, start, len, descriptor, source, bits, ignored, opaque))
                }
            }
        };
        if code != 0 {
            self.release(opaque as usize);
        }
        if code == api::EAGAIN { Ok(false) } else { self.api.check(call, code as i32).map(|()| true) }
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        let (ops, mut entries, mut failure) =
            (self.queue.get().own, [api::Entry::default(); 32], api::ErrorEntry::default());
        // SAFETY: the queue is open, and there is room for that many entries.
        let read = unsafe { (ops.read)(self.queue.0, entries.as_mut_ptr(), entries.len()) };
        let ended = |entry: &api::Entry| Event::Ended { token: self.release(entry.context), outcome: Ok(entry.len) };
        events.extend(entries[..read.max(0) as usize].iter().map(ended));
        // SAFETY: as above.
        let has_failure = read == api::EAVAIL && unsafe { (ops.read_error)(self.queue.0, &mut failure, 0) } == 1;
        // An error that belongs to no work has no context.
        if has_failure && failure.context != 0 {
            let outcome = self.api.check("a message failed", -failure.error.abs().max(1)).map(|()| 0);
            events.push(Event::Ended { token: self.release(failure.context), outcome });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::pick;

    #[test]
    fn a_software_provider_is_taken_only_when_asked_for() {
        let software = ["udp;ofi_rxd", "tcp;ofi_rxm", "psm3", "sockets", "shm"];
        assert!(pick(&software, false, false).unwrap_err().contains("no fabric's hardware"));
        assert_eq!((pick(&software, true, false), pick(&software, false, true)), (Ok(1), Ok(1)));
        let mixed = ["tcp;ofi_rxm", "verbs;ofi_rxd", "verbs;ofi_rxm"];
        assert_eq!((pick(&mixed, false, false), pick(&mixed, false, true)), (Ok(2), Ok(2)));
        assert!(pick(&["verbs;ofi_rxd"], true, false).unwrap_err().contains("jobs stall"));
    }
}
