//! Gridlane's kernel representation, with its analyses and passes.
