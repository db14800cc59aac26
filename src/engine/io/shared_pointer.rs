//! The shared file pointer. A rank moves it with no help from any other: it is a word of shared memory if all ranks are
//! on one host, and else the contents of a small file that loses its name as soon as all have opened it.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ferrule_sys::shared::{Locator, SharedFile};
use ferrule_sys::{host, tunable};
use memmap2::MmapRaw;

use super::descriptor::Descriptor;
use super::{Direction, agree, locking};
use crate::coll::{Team, share};
use crate::{Error, Result, with};

tunable!(
    IN_MEMORY,
    "io_shared_memory",
    tunable::Kind::Flag { default: true },
    "Whether ranks on one host keep a shared file pointer in shared memory, and not in a locked file."
);

pub(super) enum SharedPointer {
    Memory(MmapRaw),
    File(Descriptor),
    /// For a group of one, or with the reason that a larger group can share nothing. Collective calls work all the same,
    /// since they use only the pointer of rank 0.
    Private(AtomicUsize, Option<Error>),
}

impl SharedPointer {
    /// A pointer at 0 for the file at `path`. Collective.
    pub(super) async fn create(team: &Team, path: &Path) -> Self {
        if team.size() == 1 {
            return Self::Private(AtomicUsize::new(0), None);
        }
        let first = match in_memory(team).await {
            Ok(pointer) => return pointer,
            Err(_) => in_folder(team, path.parent().unwrap_or(path)).await,
        };
        let mut outcome = first.map(Self::File);
        for folder in [PathBuf::from("."), std::env::temp_dir()] {
            if let Err(error) = outcome {
                outcome = in_folder(team, &folder).await.map(Self::File).or(Err(error));
            }
        }
        outcome.unwrap_or_else(|cause| {
            let error =
                error!(UnsupportedOperation, "the ranks have no place for a shared file pointer: {}", cause.message());
            Self::Private(AtomicUsize::new(0), Some(error))
        })
    }

    /// For a call that is not collective.
    pub(super) fn for_any_rank(&self) -> Result<&Self> {
        if let Self::Private(_, Some(error)) = self { Err(error.clone()) } else { Ok(self) }
    }

    /// Replaces the position in one step, and returns the old one. `change` may run more than once.
    pub(super) fn update(&self, change: impl Fn(usize) -> Result<usize>) -> Result<usize> {
        let word = match self {
            // SAFETY: the mapping is aligned, lives as long as `self`, and is only ever used as this atomic.
            Self::Memory(mapping) => unsafe { AtomicUsize::from_ptr(mapping.as_mut_ptr().cast()) },
            Self::Private(word, _) => word,
            Self::File(file) => {
                let mut bytes = [0; size_of::<usize>()];
                return file.locked(0..bytes.len(), Direction::Write, || {
                    file.read(0, &mut bytes)?;
                    let old = usize::from_le_bytes(bytes);
                    file.write(0, &change(old)?.to_le_bytes()).map(|()| old)
                });
            }
        };
        loop {
            let old = word.load(SeqCst);
            if word.compare_exchange_weak(old, change(old)?, SeqCst, SeqCst).is_ok() {
                return Ok(old);
            }
        }
    }
}

async fn in_memory(team: &Team) -> Result<SharedPointer> {
    const LEN: usize = size_of::<usize>();
    let refused = |cause: std::io::Error| error!(Other, "{cause}");
    let create = || {
        let memory = SharedFile::create("ferrule-file-pointer", LEN as u64)?;
        memory.commit(0, LEN as u64)?;
        memory.locator().map(|locator| (locator, memory))
    };
    let leader = team.group().peers()[0];
    let is_near = with(|engine| engine.pml().router.sharing_test(&[leader]))();
    let created = (team.rank() == 0 && IN_MEMORY.is_on()).then(create).and_then(std::io::Result::ok);
    let locator =
        share::broadcast(team, created.as_ref().map_or(Locator::default(), |(locator, _)| *locator), 0).await?;
    let mapped = match &created {
        Some((_, memory)) => memory.map(0, LEN).map_err(refused),
        None if is_near && locator != Locator::default() => {
            SharedFile::open(locator).and_then(|memory| memory.map(0, LEN)).map_err(refused)
        }
        None => Err(error!(Other, "rank 0 shares no memory with this rank")),
    };
    agree::on_outcome(team, mapped).await.map(SharedPointer::Memory)
}

/// Fails unless every rank finds the file that rank 0 has made, and sees its locks.
async fn in_folder(team: &Team, folder: &Path) -> Result<Descriptor> {
    let unique = share::broadcast(team, host::random(), 0).await?;
    let path = folder.join(format!(".ferrule-pointer-{unique:016x}"));
    let mut options = OpenOptions::new();
    options.read(true).write(true).mode(0o600).create_new(team.rank() == 0);
    let opened = super::open::leader_first(team, || Descriptor::open(&path, &options)).await;
    if team.rank() == 0 {
        // It is not there if it could not be made.
        _ = std::fs::remove_file(&path);
    }
    let descriptor = opened?;
    locking::require_shared_locks(team, &descriptor).await.map(|()| descriptor)
}
