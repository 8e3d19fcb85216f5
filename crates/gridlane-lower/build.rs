//! Hashes this crate's source, for the keys of the kernel cache.

fn main() -> std::io::Result<()> {
    gridlane_source_hash::export()
}
