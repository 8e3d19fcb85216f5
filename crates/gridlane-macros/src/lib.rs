//! Gridlane's kernel attributes and derives.
