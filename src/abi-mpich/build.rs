mod extensions;

fn main() {
    ferrule_apigen::build_library("libmpi.so.12");
    ferrule_apigen::build_extensions(extensions::EXTENSIONS);
}
