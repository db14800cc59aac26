fn main() {
    ferrule_apigen::build_face("libmpi.so.40");
}
