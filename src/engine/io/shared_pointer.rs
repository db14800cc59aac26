//! The shared file pointer. A rank moves it with no help from any other: it is a word of shared memory if all ranks are
//! on one host, and else the contents of a small file that loses its name as soon as all have opened it.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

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

pub(super) struct SharedPointer {
    place: Place,
    /// This rank has moved it since it was last put back to 0.
    has_moved: AtomicBool,
}

/// Shared memory that holds one pointer, and a spare word.
pub(super) struct Page {
    locator: Locator,
    mapping: MmapRaw,
    /// In the rank that has made it.
    file: Option<SharedFile>,
}

impl Page {
    const LEN: usize = size_of::<[usize; 2]>();

    fn words(&self) -> &[AtomicUsize; 2] {
        // SAFETY: the mapping is aligned, lives as long as `self`, and is only ever used as these atomics.
        unsafe { &*self.mapping.as_ptr().cast() }
    }
}

enum Place {
    Memory(Arc<Page>),
    File(Descriptor),
    /// For a group of one, or with the reason that a larger group can share nothing. Collective calls work all the same,
    /// since they use only the pointer of rank 0.
    Private(AtomicUsize, Option<Error>),
}

impl SharedPointer {
    /// A pointer at 0 for the file at `path`. Collective.
    pub(super) async fn create(team: &Team, path: &Path) -> Self {
        Self { place: Place::create(team, path).await, has_moved: AtomicBool::new(false) }
    }

    /// For a call that is not collective.
    pub(super) fn for_any_rank(&self) -> Result<&Self> {
        if let Place::Private(_, Some(error)) = &self.place { Err(error.clone()) } else { Ok(self) }
    }

    /// Replaces the position in one step, and returns the old one. `change` may run more than once.
    pub(super) fn update(&self, change: impl Fn(usize) -> Result<usize>) -> Result<usize> {
        self.has_moved.store(true, Relaxed);
        self.place.update(change)
    }

    pub(super) fn has_moved(&self) -> bool {
        self.has_moved.load(Relaxed)
    }

    pub(super) fn forget_moves(&self) {
        self.has_moved.store(false, Relaxed);
    }

    /// A word that all ranks share, if they are on one host.
    pub(super) fn spare_word(&self) -> Option<&AtomicUsize> {
        if let Place::Memory(page) = &self.place { Some(&page.words()[1]) } else { None }
    }

    /// What another file may use, once every rank has closed this one.
    pub(super) fn page(&self) -> Option<Arc<Page>> {
        if let Place::Memory(page) = &self.place { Some(Arc::clone(page)) } else { None }
    }
}

impl Place {
    async fn create(team: &Team, path: &Path) -> Self {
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

    fn update(&self, change: impl Fn(usize) -> Result<usize>) -> Result<usize> {
        let word = match self {
            Self::Memory(page) => &page.words()[0],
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

async fn in_memory(team: &Team) -> Result<Place> {
    const LEN: usize = Page::LEN;
    let create = || {
        let file = SharedFile::create("ferrule-file-pointer", LEN as u64)?;
        file.commit(0, LEN as u64)?;
        std::io::Result::Ok(Arc::new(Page { locator: file.locator()?, mapping: file.map(0, LEN)?, file: Some(file) }))
    };
    let leader = team.group().peers()[0];
    let (is_near, spare) = with(|engine| (engine.pml().router.sharing_test(&[leader]), engine.io.spare_page.take()));
    let is_near = is_near();
    let mut own = None;
    if team.rank() == 0 && IN_MEMORY.is_on() {
        own = spare.clone().filter(|page| page.file.is_some()).or_else(|| create().ok());
        own.iter().for_each(|page| page.words()[0].store(0, SeqCst));
    }
    let locator = share::broadcast(team, own.as_ref().map_or(Locator::default(), |page| page.locator), 0).await?;
    let page = match own.or(spare.filter(|page| page.locator == locator)) {
        Some(page) => Ok(page),
        None if is_near && locator != Locator::default() => SharedFile::open(locator)
            .and_then(|file| Ok(Arc::new(Page { locator, mapping: file.map(0, LEN)?, file: None })))
            .map_err(|cause| error!(Other, "{cause}")),
        None => Err(error!(Other, "rank 0 shares no memory with this rank")),
    };
    agree::on_outcome(team, page).await.map(Place::Memory)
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
