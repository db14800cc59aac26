mod extensions;

fn main() {
    ferrule_apigen::build_face("libmpi.so.12");
    ferrule_apigen::build_extensions(extensions::EXTENSIONS);
}
