//! The gridlane command.
