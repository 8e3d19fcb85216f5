//! Files that are private to the user. On Windows, the folder's own permissions see to that.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::path::Path;
use std::time::Duration;

/// Options that follow no link, never wait for a pipe, and create a file for its owner alone.
pub(crate) fn private() -> OpenOptions {
    #[allow(unused_mut, reason = "only Unix has more to set")]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        options
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    }
    options
}

/// Opens a plain file that nobody but this user can have written.
fn open_checked(options: &OpenOptions, path: &Path) -> io::Result<(File, Metadata)> {
    let file = options.open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || !is_own(&metadata) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok((file, metadata))
}

pub(super) fn open_own(path: &Path) -> io::Result<(File, Metadata)> {
    open_checked(private().read(true), path)
}

/// Opens or creates a file of this user's for appending, in a folder that others may write to.
pub fn open_private_log(path: &Path) -> io::Result<File> {
    open_checked(private().append(true).create(true), path).map(|(file, _)| file)
}

#[cfg(unix)]
fn is_own(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: the call takes nothing and cannot fail.
    metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0
}

#[cfg(not(unix))]
fn is_own(_: &Metadata) -> bool {
    true
}

pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// The time since a file was changed.
pub(super) fn age(metadata: &Metadata) -> Duration {
    let elapsed = metadata.modified().ok().and_then(|at| at.elapsed().ok());
    elapsed.unwrap_or_default()
}
