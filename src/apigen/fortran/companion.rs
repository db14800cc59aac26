//! The C source of the Fortran companion libraries. They hold what the originals' compiled modules make programs
//! import: the specific procedures of `MPI_Sizeof` and of the handles' operators, and every name of `mpi_f08`, whose
//! calls end the program with a message. `companion.h` defines the few bodies, and each name is an alias of one.

use std::collections::BTreeSet;

use crate::kinds::HANDLE_KINDS;

/// What the originals' `mpi_f08` has besides our routines.
const OTHER_F08_NAMES: &str = "mpi_f_sync_reg mpi_status_f082f mpi_status_f2f08 mpi_delete_error_class \
    mpi_delete_error_code mpi_delete_error_string mpix_gpu_query_support \
    mpix_query_cuda_support mpix_query_hip_support mpix_query_ze_support";

/// Lines of C, none twice.
#[derive(Default)]
struct Source(BTreeSet<String>);

impl Source {
    fn alias(&mut self, name: &str, body: &str) {
        self.0.insert(format!("ALIAS({name}, {body})\n"));
    }

    fn sizeof(&mut self, name: &str, bytes: usize) {
        self.alias(name, &format!("size_is_{bytes}"));
    }

    fn data(&mut self, name: &str, bytes: usize) {
        self.0.insert(format!("DATA({name}, {bytes})\n"));
    }

    /// What gfortran emits for the derived types of a module.
    fn derived_types(&mut self, module: &str) {
        for (name, bytes) in handles().map(|name| (name, "4")).chain([("status".into(), "STATUS_BYTES")]) {
            self.0.insert(format!("TYPE({module}, Mpi_{name}, {bytes})\n"));
        }
    }

    /// The procedures of `mpi_f08`, whose profiling names start with `profiling`.
    fn refuse_f08(&mut self, profiling: &str, suffixes: &[&str]) {
        let exports = crate::export::all();
        let names = super::routine::all(&exports).into_iter().map(|routine| routine.name.to_lowercase());
        // Open MPI had the persistent collectives as extensions.
        let names = names.flat_map(|name| [name.ends_with("_init").then(|| name.replace("mpi_", "mpix_")), Some(name)]);
        for name in names.flatten().chain(OTHER_F08_NAMES.split_whitespace().map(String::from)) {
            for suffix in suffixes {
                self.alias(&format!("{name}{suffix}"), "refuse");
                self.alias(&format!("{}{suffix}", name.replacen("mpi", profiling, 1)), "refuse");
            }
        }
        for (name, ..) in super::predefined::callbacks() {
            self.alias(&format!("__mpi_f08_callbacks_MOD_{}", name.to_lowercase()), "refuse");
        }
        self.derived_types("mpi_f08_types");
    }

    fn openmpi_operators(&mut self, module: &str) {
        for handle in handles() {
            self.alias(&format!("__{module}_MOD_ompi_{handle}_op_eq"), "same");
            self.alias(&format!("__{module}_MOD_ompi_{handle}_op_ne"), "differ");
        }
    }

    fn text(self, status_bytes: usize) -> String {
        let lines: String = self.0.into_iter().collect();
        format!("#define STATUS_BYTES {status_bytes}\n{}{lines}", include_str!("companion.h"))
    }
}

fn handles() -> impl Iterator<Item = String> {
    HANDLE_KINDS.into_iter().map(|kind| kind.replace("Type", "Datatype").to_lowercase())
}

/// The types in the names of Open MPI's `MPI_Sizeof` and of MPICH's in `mpi_f08`, with their sizes.
fn sized_by_bits() -> impl Iterator<Item = (String, usize)> {
    let families =
        [("int", &[8, 16, 32, 64][..], 1), ("real", &[16, 32, 64, 128], 1), ("complex", &[16, 32, 64, 128], 2)];
    let numbers = families.into_iter().flat_map(|(family, widths, parts)| {
        widths.iter().map(move |bits| (format!("{family}{bits}"), parts * bits / 8))
    });
    numbers.chain([("character".into(), 1), ("logical".into(), 4)])
}

/// For MPICH's `libmpifort` and Debian's `libmpichfort`.
pub fn mpich() -> String {
    let mut source = Source::default();
    let plain =
        [("ch", 1), ("l", 4), ("i", 4), ("r", 4), ("d", 8), ("cx", 8)].map(|(name, bytes)| (name.into(), bytes));
    let sized =
        ["ch", "l", "i", "r", "cx"].map(|name| [1, 2, 4, 8, 16, 32].map(|bytes| (format!("{name}{bytes}"), bytes)));
    for (name, bytes) in plain.into_iter().chain(sized.into_iter().flatten()) {
        for rank in ["", "v"] {
            source.sizeof(&format!("__mpi_sizeofs_MOD_mpi_sizeof_{name}{rank}"), bytes);
            source.sizeof(&format!("mpi_sizeofs_mp_mpi_sizeof_{name}{rank}_"), bytes);
        }
    }
    for (name, bytes) in sized_by_bits() {
        let mark = if name.ends_with(char::is_numeric) { "x" } else { "" };
        source.sizeof(&format!("__mpi_f08_types_MOD_mpi_sizeof_{mark}{name}"), bytes);
    }
    for handle in handles() {
        for (operator, body) in [("eq", "same"), ("neq", "differ")] {
            source.alias(&format!("__mpi_constants_MOD_{handle}{operator}"), body);
            for form in [operator.into(), format!("f08_{operator}_f"), format!("f_{operator}_f08")] {
                source.alias(&format!("__mpi_f08_types_MOD_mpi_{handle}_{form}"), body);
            }
        }
    }
    source.derived_types("mpi_constants");
    source.refuse_f08("pmpir", &["_f08_", "_f08ts_", "_f08_large_", "_f08ts_large_", "_c_f08_", "_c_f08ts_"]);
    for name in ["f082f", "f2f08", "c_assign_f08", "f08_assign_c"] {
        source.alias(&format!("__mpi_f08_types_MOD_mpi_status_{name}"), "refuse");
    }
    for (name, bytes) in [("BOTTOM", 4), ("IN_PLACE", 4), ("STATUS_IGNORE_OBJ", 20), ("STATUSES_IGNORE_OBJ", 20)] {
        source.data(&format!("MPIR_F08_MPI_{name}"), bytes);
    }
    for name in ["argv_null", "argvs_null", "buffer_automatic", "errcodes_ignore", "unweighted", "weights_empty"] {
        source.data(&format!("__mpi_f08_link_constants_MOD_mpi_{name}"), if name.starts_with("argv") { 1 } else { 4 });
    }
    source.text(20)
}

fn openmpi_sizeof() -> Source {
    let mut source = Source::default();
    for (name, bytes) in sized_by_bits() {
        for rank in (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".into()]) {
            source.sizeof(&format!("mpi_sizeof_{name}_{rank}_"), bytes);
            source.sizeof(&format!("pmpi_sizeof_{name}_{rank}_"), bytes);
        }
    }
    source
}

/// For Open MPI's `libmpi_mpifh` and the library of its module `mpi`.
pub fn openmpi_modules() -> String {
    let mut source = openmpi_sizeof();
    for name in ["mpi_status_f082f_", "mpi_status_f2f08_", "pmpi_status_f082f_", "pmpi_status_f2f08_"] {
        source.alias(name, "copy_status");
    }
    source.openmpi_operators("mpi_types");
    source.derived_types("mpi_types");
    source.text(24)
}

/// For Open MPI's `libmpi_usempif08`.
pub fn openmpi_f08() -> String {
    let mut source = openmpi_sizeof();
    source.openmpi_operators("mpi_f08_types");
    source.openmpi_operators("mpi_types");
    source.derived_types("mpi_types");
    source.refuse_f08("pmpi", &["_f08_"]);
    source.text(24)
}
