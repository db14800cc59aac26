fn main() {
    ferrule_apigen::build_library("libmpi_abi.so.1");
}
