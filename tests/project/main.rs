//! Rules that the source tree itself keeps.

mod layers;
