//! The files that ranks inherit from the launcher, as after `mpiexec ... 8<in 9>out`. All ranks share one position in each,
//! so it cannot be put back for one of them.

use std::fs;
use std::os::unix::fs::MetadataExt;

/// Each descriptor's number, with its position.
pub(super) struct Inherited(Vec<(u32, Option<u64>)>);

fn detail(descriptor: u32, name: &str, radix: u32) -> Option<u64> {
    let details = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
    u64::from_str_radix(details.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix).ok()
}

fn position(descriptor: u32) -> Option<u64> {
    detail(descriptor, "pos:", 10)
}

/// The numbers do not change, and the launcher soon has thousands of its own to look through.
static DESCRIPTORS: std::sync::LazyLock<Vec<u32>> = std::sync::LazyLock::new(|| {
    let file = |descriptor: u32| {
        let found = fs::metadata(format!("/proc/self/fd/{descriptor}")).ok().filter(fs::Metadata::is_file)?;
        Some((found.dev(), found.ino()))
    };
    // The launcher itself moves through these.
    let streams = [0, 1, 2].map(file);
    let is_passed_on =
        |descriptor| detail(descriptor, "flags:", 8).is_some_and(|flags| flags & libc::O_CLOEXEC as u64 == 0);
    let open = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    open.filter_map(|link| link.file_name().to_str()?.parse().ok())
        .filter(|descriptor| file(*descriptor).is_some_and(|file| !streams.contains(&Some(file))))
        .filter(|descriptor| is_passed_on(*descriptor))
        .collect()
});

impl Inherited {
    pub(super) fn now() -> Self {
        Self(DESCRIPTORS.iter().map(|descriptor| (*descriptor, position(*descriptor))).collect())
    }

    /// The error completes the sentence "rank 1 cannot be restarted, because".
    pub(super) fn check_unused(&self) -> Result<(), String> {
        let Some((descriptor, _)) = self.0.iter().find(|(descriptor, then)| position(*descriptor) != *then) else {
            return Ok(());
        };
        let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
        Err(format!("the job has used {path:?} through descriptor {descriptor}, which it inherits; open it by name"))
    }
}
