fn main() {
    ferrule_apigen::build_face("libmpi_abi.so.1");
}
