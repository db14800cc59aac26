//! Connections to other MX endpoints. They are made with `mx_iconnect`, so that a silent peer holds up no other.

use std::ptr::null_mut;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::api::{self, Address, Api, Endpoint, Request, Status, check};
use super::settings;
use crate::device::Remote;

/// Marks the context of a request to connect, whose other bits are the index of its remote.
const CONNECTING: usize = 1 << (usize::BITS - 1);

enum Progress {
    Asking { request: Request, since: Instant },
    Unanswered,
    Connected(Address),
    Refused(String),
}

struct Connection {
    progress: Progress,
    attempts: u64,
}

#[derive(Default)]
pub(super) struct Connections {
    /// Indexed by [`Remote`].
    list: Vec<Connection>,
    by_address: FxHashMap<(u64, u32), usize>,
}

impl Connections {
    pub(super) fn address_of(&self, Remote(index): Remote) -> Address {
        let Progress::Connected(address) = self.list[index as usize].progress else {
            unreachable!("a remote is connected")
        };
        address
    }

    /// As for [`Device::connect`](crate::device::Device::connect). The endpoint is open.
    pub(super) fn advance(&mut self, api: &Api, endpoint: Endpoint, to: (u64, u32)) -> Result<Option<Remote>, String> {
        let index = *self.by_address.entry(to).or_insert_with(|| {
            self.list.push(Connection { progress: Progress::Unanswered, attempts: 0 });
            self.list.len() - 1
        });
        let (Connection { progress, attempts }, timeout) = (&mut self.list[index], settings::TIMEOUT.get());
        if let Progress::Asking { request, since } = progress {
            let mut is_cancelled = 0;
            if timeout > 0 && since.elapsed() > Duration::from_millis(timeout) {
                // SAFETY: the request has not been released. One that can no longer be cancelled is about to be reported.
                check("mx_cancel", unsafe { (api.cancel)(endpoint, request, &mut is_cancelled) })?;
            }
            if is_cancelled == 0 {
                return Ok(None);
            }
            *progress = Progress::Unanswered;
        }
        let outcome = match progress {
            Progress::Connected(_) => return Ok(Some(Remote(index as u64))),
            Progress::Refused(cause) => Err(std::mem::take(cause)),
            _ if *attempts > settings::RETRIES.get() => {
                Err(format!("no answer to {attempts} attempts of {timeout} ms (btl_mx_retries, btl_mx_timeout)"))
            }
            _ => {
                let (key, mut request) = (settings::KEY.get() as u32, null_mut());
                // SAFETY: the request is stored in its place.
                let code = unsafe { (api.iconnect)(endpoint, to.0, to.1, key, 0, CONNECTING | index, &mut request) };
                (*progress, *attempts) = (Progress::Asking { request, since: Instant::now() }, *attempts + 1);
                check("mx_iconnect", code).map(|()| None)
            }
        };
        outcome.inspect_err(|_| (*progress, *attempts) = (Progress::Unanswered, 0))
    }

    /// Takes the status of a request if that was to connect, and says whether it was.
    pub(super) fn take_status(&mut self, status: &Status) -> bool {
        let is_ours = status.context & CONNECTING != 0;
        if is_ours {
            self.list[status.context & !CONNECTING].progress = match status.code {
                api::SUCCESS => Progress::Connected(status.source),
                api::STATUS_TIMEOUT | api::STATUS_UNREACHABLE => Progress::Unanswered,
                code => Progress::Refused(api::describe_refusal(code)),
            };
        }
        is_ours
    }
}
