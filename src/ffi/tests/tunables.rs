//! The launcher has copies of the library's tunables, and writes `docs/tunables.md` from them.

// Linked for its tunables, and those of the layers below it.
use ferrule_ffi as _;
use ferrule_sys::tunable;

#[test]
fn the_launcher_knows_every_tunable_and_each_is_declared_once() {
    let page = include_str!("../../../docs/tunables.md");
    let names: Vec<_> = tunable::all().iter().map(|tunable| tunable.name).collect();
    assert!(names.contains(&"mpi_spin_time") && names.contains(&"btl_sm_eager_limit"), "{names:?}");
    for name in names {
        assert_eq!(page.matches(&format!("\n| `{name}` |")).count(), 1, "rows for {name} in docs/tunables.md");
    }
}
