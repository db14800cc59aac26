//! Ports. A port is a context on which its owner takes requests, and its name says how to reach that owner.
//!
//! It holds an empty shared file open. So anyone on the host can see that the port has been closed or that its owner
//! has ended, with no MPI call by the owner and no file name.

use ferrule_pml::Context;
use ferrule_sys::shared::{Locator, SharedFile};
use ferrule_sys::{exports, host};

use super::connect;
use crate::group::Peer;
use crate::{Engine, Result, with};

/// Every ABI has room for this.
pub(super) const LONGEST_NAME: usize = 255;
const SCHEME: &str = "ferrule:";

pub(super) struct Port {
    pub(super) name: String,
    pub(super) context: Context,
    _token: SharedFile,
}

/// A port as any process sees it.
pub(super) struct Address {
    pub(super) owner: Peer,
    pub(super) context: Context,
    /// `None` if the owner is on another host.
    token: Option<Locator>,
}

fn seal(body: &str) -> String {
    format!("{SCHEME}{body}:{:08x}", host::digest(&body) as u32)
}

impl Port {
    pub(super) fn open() -> Result<Self> {
        let encoded = with(|engine| {
            engine.require_session()?;
            let me = engine.pml().me();
            engine.encode_process(me)
        })?;
        let refused = |cause| error!(Other, "cannot open a port: {cause}");
        let token = SharedFile::create("ferrule-port", 0).map_err(refused)?;
        let Locator { descriptor, id, .. } = token.locator().map_err(refused)?;
        exports::serve_only_own_user();
        // Without the thread, the port still serves all who can use `/proc` or a network.
        let _ = exports::start().inspect_err(|cause| log::debug!("no socket passes files: {cause}"));
        let mut body = format!("{descriptor:x}.{id:x}.{encoded}");
        // The business card's last addresses give way. All of it follows once the two processes are in touch.
        while seal(&body).len() > LONGEST_NAME {
            body.truncate(body.rfind(['/', ',']).unwrap_or_default());
        }
        let name = seal(&body);
        Ok(Self { context: Engine::meeting_context(&name), name, _token: token })
    }
}

impl Address {
    pub(super) fn parse(name: &str) -> Result<Self> {
        let parse = || {
            let (body, _) = name.strip_prefix(SCHEME)?.rsplit_once(':')?;
            let mut fields = (seal(body) == name).then(|| body.splitn(3, '.'))?;
            let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
            let (descriptor, id) = (number()? as u32, number()?);
            let owner = with(|engine| engine.decode_process(fields.next()?))?;
            let segment = with(|engine| engine.pml().router.segment_on_this_host(owner)).ok()?;
            let token = segment.map(|segment| segment.of_other_file(descriptor, id));
            Some(Self { owner, context: Engine::meeting_context(&name), token })
        };
        parse().ok_or_else(|| error!(Port, "port_name is \"{name}\", which did not come from MPI_Open_port"))
    }

    /// Whether [`Address::check`] can tell.
    pub(super) fn is_watchable(&self) -> bool {
        self.token.is_some()
    }

    /// Fails if the port is known to be gone.
    pub(super) fn check(&self) -> Result<()> {
        let gone = |cause| error!(Port, "the port has been closed, or its process has ended ({cause})");
        self.token.map_or(Ok(()), |token| SharedFile::open(token).map(drop).map_err(gone))
    }
}

fn not_ours(name: &str) -> crate::Error {
    error!(Port, "port_name is \"{name}\", which is not a port that this process has open")
}

/// The context of a port that the program has open.
pub(super) fn context_of(name: &str) -> Result<Context> {
    with(|engine| engine.dynamic.ports.get(name).map(|port| port.context)).ok_or_else(|| not_ours(name))
}

pub fn open() -> Result<String> {
    let port = Port::open()?;
    let name = port.name.clone();
    with(|engine| engine.dynamic.ports.insert(name.clone(), port));
    Ok(name)
}

pub fn close(name: &str) -> Result<()> {
    let port = with(|engine| engine.require_session().map(|()| engine.dynamic.ports.remove(name)))?;
    connect::refuse_callers(port.ok_or_else(|| not_ours(name))?.context)
}
