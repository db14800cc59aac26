//! What the process was started with: its tunables, its log level, and the contents of `MPI_INFO_ENV`.

use ferrule_sys::tunable::{self, BadValue};
use once_cell::sync::OnceCell;

use super::{ThreadLevel, abort};
use crate::Engine;
use crate::info::Info;
use crate::object::errhandler::Handler;

/// Reads the `FERRULE_` variables on the first call. Returns the warnings about unknown ones, or the first bad value.
pub fn read_environment() -> &'static Result<Vec<String>, BadValue> {
    static OUTCOME: OnceCell<Result<Vec<String>, BadValue>> = OnceCell::new();
    OUTCOME.get_or_init(|| {
        abort::abort_on_panic();
        ferrule_rte::restore_environment();
        if let Ok(filters) = std::env::var("FERRULE_LOG") {
            // This copy of `log` is private to the library, so no other logger can have been set.
            let _ = env_logger::Builder::new().parse_filters(&filters).try_init();
        }
        tunable::load_environment()
    })
}

impl ThreadLevel {
    pub const ALL: [ThreadLevel; 4] = [Self::Single, Self::Funneled, Self::Serialized, Self::Multiple];

    pub fn name(self) -> &'static str {
        ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"][self as usize]
    }
}

pub fn describe_environment(engine: &Engine) -> Info {
    /// Every ABI takes a value of this length.
    const LONGEST_VALUE: usize = 255;
    let mut info = Info::default();
    let mut set = |key, value: &str| {
        if !value.is_empty() {
            info.set(key, &value[..value.floor_char_boundary(LONGEST_VALUE)]);
        }
    };
    let command_line = String::from_utf8_lossy(&std::fs::read("/proc/self/cmdline").unwrap_or_default()).into_owned();
    let (command, arguments) = command_line.split_once('\0').unwrap_or_default();
    set("command", command);
    set("argv", arguments.replace('\0', " ").trim_end());
    if let Some(pml) = &engine.main.pml {
        set("maxprocs", &pml.router.runtime.job.size.to_string());
    }
    set("host", &ferrule_sys::host::name());
    set("arch", std::env::consts::ARCH);
    set("wdir", &std::env::current_dir().unwrap_or_default().to_string_lossy());
    set("thread_level", engine.thread_level().map_or("", ThreadLevel::name));
    set("mpi_initial_errhandler", &Handler::initial_name());
    info
}
