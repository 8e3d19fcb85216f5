//! Runs the `gridlane` command as a user does.

mod replay;
