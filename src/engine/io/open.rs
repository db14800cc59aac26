//! Opening, closing and deleting files.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ferrule_pml::Context;
use ferrule_sys::tunable;

use super::descriptor::{Descriptor, failure};
use super::file_system::FileSystem;
use super::hints::{self, Hints, Stripes};
use super::shared_pointer::SharedPointer;
use super::view::View;
use super::{Current, File, agree, file, locking, lustre};
use crate::coll::{Team, share};
use crate::handle::{CommHandle, FileHandle, Handle, SessionHandle};
use crate::info::Info;
use crate::{Class, Code, Engine, Error, Result, wait, with};

tunable!(
    SYNC_ON_CLOSE,
    "io_sync_on_close",
    tunable::Kind::Flag { default: true },
    "Whether `MPI_File_close` waits until what was written is on the disk, and so reports the errors of getting it there."
);

bitflags::bitflags! {
    /// A set of access modes.
    #[derive(Clone, Copy, Hash)]
    pub struct Amode: u16 {
        const APPEND = 1;
        const CREATE = 1 << 1;
        const DELETE_ON_CLOSE = 1 << 2;
        const EXCL = 1 << 3;
        const RDONLY = 1 << 4;
        const RDWR = 1 << 5;
        const SEQUENTIAL = 1 << 6;
        const UNIQUE_OPEN = 1 << 7;
        const WRONLY = 1 << 8;
    }
}

impl Amode {
    fn check(self) -> Result<Self> {
        let directions = (self & (Self::RDONLY | Self::RDWR | Self::WRONLY)).iter().count();
        require!(
            directions == 1,
            Amode,
            "amode has {directions} of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY, but must have exactly one"
        );
        let creates_to_read = self.contains(Self::RDONLY) && self.intersects(Self::CREATE | Self::EXCL);
        require!(
            !creates_to_read,
            Amode,
            "amode has MPI_MODE_RDONLY, which rules out MPI_MODE_CREATE and MPI_MODE_EXCL"
        );
        let streams_both_ways = self.contains(Self::RDWR | Self::SEQUENTIAL);
        require!(!streams_both_ways, Amode, "amode has MPI_MODE_RDWR, which rules out MPI_MODE_SEQUENTIAL");
        Ok(self)
    }
}

/// The path in a file's name. ROMIO lets a prefix choose among its drivers, and all of these are mounted file systems.
fn path_in(filename: &OsStr) -> Result<&Path> {
    const PREFIXES: [&str; 8] = ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "pvfs2:", "beegfs:"];
    let bytes = filename.as_bytes();
    let after = |prefix: &str| {
        bytes.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix.as_bytes()))
    };
    let path = PREFIXES.into_iter().find_map(after).map_or(bytes, |(_, path)| path);
    require!(!path.is_empty(), BadFile, "filename is {filename:?}, which names no file");
    Ok(Path::new(OsStr::from_bytes(path)))
}

/// Runs `open` on rank 0, which may create the file, and then on the others.
pub(super) async fn leader_first(team: &Team, open: impl Fn() -> Result<Descriptor>) -> Result<Descriptor> {
    let first = agree::on_outcome(team, (team.rank() == 0).then(&open).transpose()).await?;
    agree::on_outcome(team, first.map_or_else(open, Ok)).await
}

/// A bad `amode` is passed in so that all ranks learn of it.
pub fn open(comm: CommHandle, filename: &OsStr, amode: Result<Amode>, info: &Info) -> Result<FileHandle> {
    let (team, context, session) = with(|engine| {
        let session = engine.intracomm(comm, "comm")?.session;
        engine.disable_replay("it has opened an MPI file");
        Result::Ok((Team::next(engine, comm)?, engine.allocate_context(), session))
    })?;
    let file = Arc::new(wait::block_on(open_on(&team, context, session, filename, amode, info))?);
    with(|engine| {
        let handler = engine.object(FileHandle::NULL)?.handler.clone();
        let handle = FileHandle(engine.io.files.insert(file));
        engine.objects.register(handle, "", handler);
        if engine.main.has_failures() {
            engine.fail_files();
        }
        Ok(handle)
    })
}

impl Engine {
    /// Ends the collective calls on the files that have lost a member. The program cannot revoke a file, so it could
    /// not release a rank that waits for one whose open has failed.
    pub(crate) fn fail_files(&mut self) {
        let files = self.io.files.iter().filter(|(_, file)| self.main.has_lost_a_member(&file.group));
        for context in files.map(|(_, file)| file.context).collect::<Vec<_>>() {
            self.main.abandon_here(context, 1);
        }
    }
}

async fn open_on(
    team: &Team,
    context: Context,
    session: SessionHandle,
    filename: &OsStr,
    amode: Result<Amode>,
    info: &Info,
) -> Result<File> {
    let bits = amode.as_ref().ok().copied();
    let checked = amode.and_then(Amode::check).and_then(|amode| Ok((amode, path_in(filename)?)));
    let (amode, path) = agree::on_argument(team, checked, "amode", bits).await?;

    let creates = amode.contains(Amode::CREATE) && team.rank() == 0;
    let mut options = OpenOptions::new();
    options.read(!amode.contains(Amode::WRONLY)).write(!amode.contains(Amode::RDONLY)).mode(hints::permissions(info));
    options.create(creates).create_new(creates && amode.contains(Amode::EXCL));
    let is_named_nfs = filename.as_bytes().get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case(b"nfs:"));
    let (wanted, first_server) = (Stripes::given(info), hints::first_server(info));
    let open = || {
        let is_striped = wanted != Stripes::default() || first_server.is_some();
        let mut descriptor = if creates && is_striped && FileSystem::at(folder_of(path)) == FileSystem::Lustre {
            lustre::create(path, &options, wanted, first_server)?
        } else {
            Descriptor::open(path, &options).or_else(|error| open_again(path, &options, amode, error))?
        };
        descriptor.find_file_system(!amode.contains(Amode::RDONLY));
        descriptor.needs_locks = locking::is_needed(&descriptor, is_named_nfs)?;
        Ok(descriptor)
    };
    let descriptor = match amode.contains(Amode::CREATE) {
        true => leader_first(team, open).await?,
        false => agree::on_outcome(team, open()).await?,
    };

    let shared_pointer = SharedPointer::create(team, descriptor.path()).await;
    let mut pointer = 0;
    if amode.contains(Amode::APPEND) {
        let to_the_end = || descriptor.size().and_then(|size| shared_pointer.update(|_| Ok(size)).and(Ok(size)));
        pointer = agree::through_leader(team, to_the_end).await?;
    }
    let is_asked = team.rank() == 0 && descriptor.file_system() == FileSystem::Lustre;
    let Stripes { unit, factor } = is_asked.then(|| lustre::stripes_of(&descriptor)).flatten().unwrap_or(wanted);
    let [context, unit, factor] = share::broadcast(team, [context.0, unit as u64, factor as u64], 0).await?;
    let (context, stripes) = (Context(context), Stripes { unit: unit as usize, factor: factor as usize });
    let current = Mutex::new(Current {
        view: Arc::new(View::of_bytes()?),
        pointer,
        atomic: false,
        hints: Hints::new(info, team.group(), stripes),
        split: None,
        teams: 0,
        wrote_for_others: false,
        written: Default::default(),
        workspace: None,
    });
    Ok(File {
        descriptor,
        amode,
        group: team.group().clone(),
        rank: team.rank(),
        session,
        context,
        shared_pointer,
        current,
    })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An NFS client remembers that a name was missing, also once another host has made it. Opening the folder makes it ask
/// whether that has changed, and creating always asks the server.
fn open_again(path: &Path, options: &OpenOptions, amode: Amode, error: Error) -> Result<Descriptor> {
    let folder = folder_of(path);
    if error.code() != Code::Class(Class::NoSuchFile) || FileSystem::at(folder) != FileSystem::Nfs {
        return Err(error);
    }
    drop(std::fs::File::open(folder));
    Descriptor::open(path, options.clone().create(amode.contains(Amode::CREATE)))
}

/// Returns once every rank's data is on the disk. The handle is gone even if that fails.
pub fn close(handle: FileHandle) -> Result<()> {
    let file = file(handle)?;
    let team = file.team();
    let outcome = wait::block_on(async {
        let must_sync =
            SYNC_ON_CLOSE.is_on() && file.descriptor.is_dirty() && !file.amode.contains(Amode::DELETE_ON_CLOSE);
        let synced = if must_sync { file.descriptor.sync() } else { Ok(()) };
        let flushed = agree::on_outcome(&team, synced.and(file.descriptor.flush())).await;
        if file.amode.contains(Amode::DELETE_ON_CLOSE) {
            let path = file.descriptor.path();
            let remove = || match std::fs::remove_file(path) {
                // Another group that had the file open may have been first.
                Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failure("delete", path, &cause)),
                _ => Ok(0),
            };
            agree::through_leader(&team, remove).await?;
        }
        flushed
    });
    with(|engine| {
        let handler = engine.object(handle)?.handler.clone();
        engine.objects.unregister(handle);
        engine.io.files.remove(handle.0);
        if let (Ok(()), page @ Some(_)) = (&outcome, file.shared_pointer.page()) {
            engine.io.spare_page = page;
        }
        outcome.map_err(|error| error.handled_by(handler))
    })
}

pub fn delete(filename: &OsStr) -> Result<()> {
    let path = path_in(filename)?;
    std::fs::remove_file(path).map_err(|cause| failure("delete", path, &cause))
}
