//! Finds the launcher's own libpmix, which the loader may not know of, and which is sure to speak the launcher's protocol.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

use crate::lineage;

pub(crate) const SONAME: &str = "libpmix.so.2";

/// The nearest ancestor that has loaded libpmix, and its file. Scripts may stand between it and this process.
pub(crate) fn in_ancestor() -> Option<(Pid, PathBuf)> {
    lineage::ancestors().find_map(|pid| {
        let maps = lineage::read(pid, "maps")?;
        let mut files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        let file = files.find(|file| file.rsplit('/').next().is_some_and(|name| name.starts_with(SONAME)))?;
        Some((pid, file.into()))
    })
}

/// Slurm's server runs as root, and only root may read its maps. But the plug-in with which it loads libpmix holds the
/// name of the library's folder.
pub(crate) fn of_slurm() -> Option<PathBuf> {
    let is_slurms = std::env::var("PMIX_NAMESPACE").is_ok_and(|name| name.starts_with("slurm."));
    let folders = is_slurms.then(plugin_folders)?;
    // Slurm may have a plug-in for each version of PMIx, and `mpi_pmix.so` is the newest.
    let major = std::env::var("PMIX_VERSION").unwrap_or_default().split('.').next().unwrap_or_default().to_owned();
    let names = [format!("mpi_pmix_v{major}.so"), "mpi_pmix.so".into()];
    let mut plugins = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    plugins.find_map(|plugin| named_in(&std::fs::read(plugin).ok()?))
}

fn named_in(plugin: &[u8]) -> Option<PathBuf> {
    let paths = plugin.split(|byte| *byte == 0).filter(|text| text.starts_with(b"/"));
    let paths = paths.map(|path| Path::new(std::ffi::OsStr::from_bytes(path)));
    let folders = paths.filter_map(|path| if path.ends_with("libpmix.so") { path.parent() } else { Some(path) });
    folders.map(|folder| folder.join(SONAME)).find(|library| library.is_file())
}

/// Those that the configuration names, and then the defaults of the installation that `srun` belongs to.
fn plugin_folders() -> Vec<PathBuf> {
    let file = std::env::var_os("SLURM_CONF").unwrap_or_else(|| "/etc/slurm/slurm.conf".into());
    let configuration = std::fs::read_to_string(file).unwrap_or_default();
    let settings = configuration.lines().filter_map(|line| line.split('#').next()?.split_once('='));
    let named = settings.filter(|(key, _)| key.trim().eq_ignore_ascii_case("PluginDir"));
    let named = named.flat_map(|(_, list)| list.trim().trim_matches('"').split(':')).map(PathBuf::from);

    let search = std::env::var_os("PATH").unwrap_or_default();
    let srun = std::env::split_paths(&search).find_map(|folder| folder.join("srun").canonicalize().ok());
    let prefix = srun.as_deref().and_then(|srun| srun.ancestors().nth(2)).unwrap_or(Path::new("/usr"));
    let debians = format!("lib/{}-linux-gnu/slurm-wlm", std::env::consts::ARCH);
    named.chain(["lib/slurm", "lib64/slurm", &debians].map(|folder| prefix.join(folder))).collect()
}
