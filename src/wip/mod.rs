//! The archive as a WIP Worldspace.
