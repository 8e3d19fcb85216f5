//! What can go wrong.

use std::fmt;
use std::path::Path;

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// A message for the user, which names the cause.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    /// An error with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    /// An error about a file that cannot be used.
    pub fn in_file(path: &Path, cause: impl fmt::Display) -> Self {
        Self(format!("cannot use `{}`: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<gridlane::Error> for Error {
    fn from(error: gridlane::Error) -> Self {
        Self::new(error)
    }
}
