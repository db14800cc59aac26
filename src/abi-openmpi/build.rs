mod extensions;

fn main() {
    ferrule_apigen::build_library("libmpi.so.40");
    ferrule_apigen::build_extensions(extensions::EXTENSIONS);
}
