//! Gives the library the driver's name, so that once it is loaded it is what `dlopen` finds.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
}
