//! The requests that an origin sends to a window's server. The operand and the reply of one carry the request's tag.

use bytemuck::{Pod, Zeroable};
use ferrule_datatype::{Datatype, Operation};

use super::job::{Action, Job, Place};
use super::passive::LockKind;
use crate::{Buffer, Result};

/// A request that moves no data. The reply is empty, or one byte if an earlier write was refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ask {
    Flush,
    Lock(LockKind),
    Unlock,
    Stop,
}

impl Ask {
    /// The message is one byte: the position in this list.
    const ALL: [Ask; 5] =
        [Ask::Flush, Ask::Lock(LockKind::Shared), Ask::Lock(LockKind::Exclusive), Ask::Unlock, Ask::Stop];

    pub(super) fn encode(self) -> Vec<u8> {
        vec![Self::ALL.iter().position(|ask| *ask == self).expect("every request is listed") as u8]
    }
}

/// The datatype follows, and then the operand unless that travels by itself.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    /// One of the constants below, or the code of an operation.
    action: u32,
    fetches: u32,
    offset: usize,
    count: usize,
    operand_len: usize,
}

const PUT: u32 = 0;
const GET: u32 = 1;
const COMPARE_AND_SWAP: u32 = 2;

/// A job as the target sees it. The reply, if it fetches, is what the place held, or empty if the job was refused.
pub(super) struct Order<'a> {
    pub action: Action,
    pub place: Place,
    pub fetches: bool,
    /// `None` if it travels by itself.
    pub operand: Option<&'a [u8]>,
}

pub(super) enum Request<'a> {
    Ask(Ask),
    Job(Order<'a>),
}

impl<'a> Request<'a> {
    pub(super) fn encode_job(job: &Job, with_operand: bool) -> Vec<u8> {
        let action = match job.action {
            Action::Put => PUT,
            Action::Get => GET,
            Action::CompareAndSwap => COMPARE_AND_SWAP,
            Action::Accumulate(operation) => operation as u32,
        };
        let (offset, count, operand_len) = (job.place.offset, job.place.count, job.operand.len());
        let mut bytes = Vec::with_capacity(128);
        let header = Header { action, fetches: job.result.is_some().into(), offset, count, operand_len };
        bytes.extend(bytemuck::bytes_of(&header));
        job.place.datatype.encode(&mut bytes);
        if with_operand {
            let start = bytes.len();
            bytes.resize(start + operand_len, 0);
            job.operand.read(0, &mut bytes[start..]);
        }
        bytes
    }

    pub(super) fn decode(bytes: &'a [u8]) -> Result<Self> {
        let garbled = || error!(Intern, "a one-sided request of {} bytes is garbled", bytes.len());
        if let [code] = *bytes {
            return Ask::ALL.get(usize::from(code)).copied().map(Self::Ask).ok_or_else(garbled);
        }
        let (header, rest) = bytes.split_at_checked(size_of::<Header>()).ok_or_else(garbled)?;
        let Header { action, fetches, offset, count, operand_len } = bytemuck::pod_read_unaligned(header);
        let action = match action {
            PUT => Action::Put,
            GET => Action::Get,
            COMPARE_AND_SWAP => Action::CompareAndSwap,
            code => Action::Accumulate(Operation::from_code(code).ok_or_else(garbled)?),
        };
        let (datatype, rest) = Datatype::decode(rest)?;
        let (place, operand) = (Place { offset, count, datatype }, (rest.len() == operand_len).then_some(rest));
        Ok(Self::Job(Order { action, place, fetches: fetches != 0, operand }))
    }
}

impl Order<'_> {
    /// `operand` is needed if it travelled by itself.
    ///
    /// # Safety
    /// The request's bytes and both slices must outlive the job.
    pub(super) unsafe fn into_job(self, operand: Option<&[u8]>, result: Option<&mut [u8]>) -> Job {
        let operand = self.operand.or(operand).unwrap_or_default();
        // SAFETY: passed on from the caller.
        unsafe {
            let result = result.map(|result| Buffer::contiguous(result.as_mut_ptr(), result.len()));
            let operand = Buffer::contiguous(operand.as_ptr(), operand.len());
            Job { action: self.action, place: self.place, operand, result }
        }
    }
}
