//! Intercepts a rank's system calls that open, make, truncate, rename or remove a file, before they take effect. A seccomp
//! filter holds each until we answer, whatever the language of the program, and also in the processes that the rank
//! starts.

use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{c_long, seccomp_data, sock_filter};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Asks whether it exists, as `stat` and `access` do.
    Look,
    Read,
    /// Makes a file that must not exist.
    Create,
    Append,
    /// Opens it for changes in place, as Fortran does even to read.
    Update,
    /// Makes a folder, a link or a named pipe.
    Make,
    /// Empties it, or renames another over it.
    Replace,
    Remove,
    /// Renames it.
    Move,
}

/// The kernel's `AUDIT_ARCH_` value for our own kind of program.
const ARCHITECTURE: u32 = 0xc000_0000
    | core::cfg_select! {
        target_arch = "x86_64" => { libc::EM_X86_64 as u32 }
        target_arch = "aarch64" => { libc::EM_AARCH64 as u32 }
        target_arch = "powerpc64" => { libc::EM_PPC64 as u32 }
        _ => { elf::abi::EM_RISCV as u32 }
    };

/// Which arguments hold a path: the descriptor of its folder, if any, and its address.
type Name = (Option<usize>, usize);

#[derive(Clone, Copy)]
enum Shape {
    /// The flags follow the path.
    Open(Name),
    /// The address of the flags does.
    OpenHow(Name),
    Plain(Name, Access),
    Truncate,
    Rename(Name, Name),
}

const CALLS: &[(c_long, Shape)] = &[
    (libc::SYS_openat, Shape::Open((Some(0), 1))),
    (libc::SYS_openat2, Shape::OpenHow((Some(0), 1))),
    (libc::SYS_unlinkat, Shape::Plain((Some(0), 1), Access::Remove)),
    (libc::SYS_mkdirat, Shape::Plain((Some(0), 1), Access::Make)),
    (libc::SYS_mknodat, Shape::Plain((Some(0), 1), Access::Make)),
    (libc::SYS_symlinkat, Shape::Plain((Some(1), 2), Access::Make)),
    (libc::SYS_linkat, Shape::Plain((Some(2), 3), Access::Make)),
    (libc::SYS_newfstatat, Shape::Plain((Some(0), 1), Access::Look)),
    (libc::SYS_statx, Shape::Plain((Some(0), 1), Access::Look)),
    (libc::SYS_faccessat, Shape::Plain((Some(0), 1), Access::Look)),
    (libc::SYS_faccessat2, Shape::Plain((Some(0), 1), Access::Look)),
    (libc::SYS_truncate, Shape::Truncate),
    (libc::SYS_renameat2, Shape::Rename((Some(0), 1), (Some(2), 3))),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_open, Shape::Open((None, 0))),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_creat, Shape::Plain((None, 0), Access::Replace)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_unlink, Shape::Plain((None, 0), Access::Remove)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_rmdir, Shape::Plain((None, 0), Access::Remove)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_mkdir, Shape::Plain((None, 0), Access::Make)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_symlink, Shape::Plain((None, 1), Access::Make)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_link, Shape::Plain((None, 1), Access::Make)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_stat, Shape::Plain((None, 0), Access::Look)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_lstat, Shape::Plain((None, 0), Access::Look)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_access, Shape::Plain((None, 0), Access::Look)),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_rename, Shape::Rename((None, 0), (None, 1))),
    #[cfg(any(target_arch = "x86_64", target_arch = "powerpc64"))]
    (libc::SYS_renameat, Shape::Rename((Some(0), 1), (Some(2), 3))),
    // The libc crate has no name for `renameat` there.
    #[cfg(target_arch = "aarch64")]
    (38, Shape::Rename((Some(0), 1), (Some(2), 3))),
];

pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// Calls that only look are many, so they are held only `with_looks`.
    pub fn new(with_looks: bool) -> Self {
        let is_held = |(_, shape): &&(c_long, Shape)| with_looks || !matches!(shape, Shape::Plain(_, Access::Look));
        let calls: Vec<_> = CALLS.iter().filter(is_held).collect();
        let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
        let branch = |value, equal, other| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, equal, other);
        let count = calls.len() as u8;
        let mut steps = vec![
            load(offset_of!(seccomp_data, arch)),
            branch(ARCHITECTURE, 0, count + 1),
            load(offset_of!(seccomp_data, nr)),
        ];
        steps.extend((0..).zip(calls).map(|(index, (number, _))| branch(*number as u32, count - index, 0)));
        let actions = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF];
        steps.extend(actions.map(|action| step(libc::BPF_RET | libc::BPF_K, action, 0, 0)));
        Self(steps)
    }

    /// For the child that is about to become the rank, so it only makes system calls. Sends one byte on `socket`: 0 with the
    /// descriptor at which the calls are heard, or else an error's number.
    pub fn install(&self, socket: BorrowedFd<'_>) -> io::Result<()> {
        let program = libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // Without the second flag, older kernels slow a filtered process down against speculation.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the program outlives the call, and the descriptor that it returns has no other owner.
        let listener = unsafe {
            // From Linux 5.19, a signal need not interrupt a call that we have taken.
            [flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, flags].into_iter().find_map(|flags| {
                let fd = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
                (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
            })
        };
        let errno = if listener.is_some() { 0 } else { io::Error::last_os_error().raw_os_error().unwrap_or(0) as u8 };
        let (mut space, fd) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], listener.as_ref().map(AsFd::as_fd));
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if fd.is_some() {
            extra.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
        }
        Ok(rustix::net::sendmsg(socket, &[IoSlice::new(&[errno])], &mut extra, SendFlags::empty()).map(drop)?)
    }

    /// Takes what [`Filter::install`] has sent. The inner error says why there is no filter.
    pub fn listener(socket: BorrowedFd<'_>) -> io::Result<io::Result<OwnedFd>> {
        let (mut space, mut errno) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [0]);
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut errno)], &mut extra, RecvFlags::CMSG_CLOEXEC)?;
        let listener = extra.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        match errno {
            [0] => listener.map(Ok).ok_or_else(|| io::Error::from_raw_os_error(libc::EMFILE)),
            [errno] => Ok(Err(io::Error::from_raw_os_error(errno.into()))),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// The kernel makes the call.
    Proceed,
    /// It returns 0, and does nothing.
    Succeed,
    /// It fails with `ENOENT`.
    NotFound,
}

/// A call that waits for our answer.
pub struct Call(libc::seccomp_notif);

impl Call {
    /// For a listener that is readable. `None` if the caller has been killed or interrupted meanwhile.
    pub fn take(listener: BorrowedFd<'_>) -> Option<Self> {
        // SAFETY: zeros are a valid notification, and the kernel insists on them.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            (libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) == 0)
                .then_some(Self(call))
        }
    }

    pub fn answer(self, listener: BorrowedFd<'_>, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Succeed => (0, 0),
            Answer::NotFound => (-libc::ENOENT, 0),
        };
        let mut answer = libc::seccomp_notif_resp { id: self.0.id, val: 0, error, flags };
        // SAFETY: the request takes such an answer. It fails only if the caller no longer waits.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
    }

    pub fn thread(&self) -> u32 {
        self.0.pid
    }

    /// What it is about to do to which files. An error means that we may not look into the caller.
    pub fn accesses(&self) -> io::Result<Vec<(PathBuf, Access)>> {
        // `/proc` also refuses the links of a process that has just ended.
        let is_gone = || self.read(0, &mut [0]).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH));
        match self.decode() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !is_gone() => Err(error),
            // Then the caller is gone, or its call is going to fail.
            decoded => Ok(decoded.unwrap_or_default()),
        }
    }

    fn decode(&self) -> io::Result<Vec<(PathBuf, Access)>> {
        let (arguments, number) = (self.0.data.args, c_long::from(self.0.data.nr));
        let (_, shape) = CALLS.iter().find(|(known, _)| *known == number).ok_or(io::ErrorKind::Unsupported)?;
        let named = match *shape {
            Shape::Open(name) => vec![(name, access_of(arguments[name.1 + 1] as i32))],
            Shape::OpenHow(name) => {
                let mut flags = [0; size_of::<u64>()];
                self.read(arguments[name.1 + 1] as usize, &mut flags)?;
                vec![(name, access_of(u64::from_ne_bytes(flags) as i32))]
            }
            Shape::Plain(name, access) => vec![(name, Some(access))],
            Shape::Truncate => {
                vec![((None, 0), Some(if arguments[1] == 0 { Access::Replace } else { Access::Update }))]
            }
            Shape::Rename(from, to) => vec![(from, Some(Access::Move)), (to, Some(Access::Replace))],
        };
        let follows_link =
            !matches!(shape, Shape::Rename(..) | Shape::Plain(_, Access::Look | Access::Make | Access::Remove));
        let mut accesses = Vec::new();
        for (name, access) in named {
            if let Some(access) = access {
                accesses.extend(self.path(name, follows_link)?.map(|path| (path, access)));
            }
        }
        Ok(accesses)
    }

    fn read(&self, address: usize, bytes: &mut [u8]) -> io::Result<()> {
        let run = address..address.saturating_add(bytes.len());
        ferrule_sys::remote::gather(self.0.pid, std::slice::from_ref(&run), bytes)
    }

    /// The path without links, unless it is none of the program's data.
    fn path(&self, (folder, address): Name, follows_link: bool) -> io::Result<Option<PathBuf>> {
        /// No read of this much, from a multiple of it, crosses into another page.
        const PIECE: usize = 256;
        let (start, mut text) = (self.0.data.args[address] as usize, Vec::new());
        while !text.contains(&0) && text.len() < libc::PATH_MAX as usize {
            let (known, at) = (text.len(), start.wrapping_add(text.len()));
            text.resize(known + PIECE - at % PIECE, 0);
            self.read(at, &mut text[known..])?;
        }
        let given = Path::new(OsStr::from_bytes(text.split(|byte| *byte == 0).next().unwrap_or_default()));
        let path = match folder.map_or(libc::AT_FDCWD, |folder| self.0.data.args[folder] as i32) {
            _ if given.as_os_str().is_empty() => return Ok(None),
            _ if given.is_absolute() => given.to_owned(),
            libc::AT_FDCWD => std::fs::read_link(format!("/proc/{}/cwd", self.0.pid))?.join(given),
            fd => std::fs::read_link(format!("/proc/{}/fd/{fd}", self.0.pid))?.join(given),
        };
        let is_system =
            ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm");
        // Python's ranks race to write the same compiled modules, and check them for themselves.
        if is_system || path.iter().any(|part| part == "__pycache__") {
            return Ok(None);
        }
        let of_new_file = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        Ok(follows_link.then(|| path.canonicalize().ok()).flatten().or_else(of_new_file))
    }
}

fn access_of(flags: i32) -> Option<Access> {
    let has = |wanted| flags & wanted == wanted;
    Some(match flags & libc::O_ACCMODE {
        _ if has(libc::O_DIRECTORY) || has(libc::O_PATH) => return None,
        _ if has(libc::O_CREAT | libc::O_EXCL) => Access::Create,
        _ if has(libc::O_TRUNC) => Access::Replace,
        libc::O_RDONLY => Access::Read,
        _ if has(libc::O_APPEND) => Access::Append,
        _ => Access::Update,
    })
}
