//! Gridlane's reference device and sanitizer.
