//! Gridlane's client, server, streams and memory pool.
