//! The files of romdb 0.2, in `tests/data/format-2`. The README there says what each one is.

mod contents;
#[cfg(all(feature = "s3", feature = "server", feature = "mcp", feature = "zstd"))]
mod make;
mod shop;

mod copies;
mod kinds;
mod runs;
mod stored;

use crate::answers;
use crate::release::Release;

/// No answer has changed since this release.
static RELEASE: Release = Release::new("format-2", |_| ());

#[test]
fn the_files_are_those_that_the_release_wrote() {
    RELEASE.assert_hash("8f35bfd2045a98b425439d18a48ba453245a5a400ccb18e13819766dc6ef05fa");
}

#[test]
fn commands_that_read_give_the_same_values() {
    answers::assert_readings_give_the_same_values(&RELEASE);
}

#[test]
fn commands_that_write_give_the_same_fields() {
    answers::assert_writings_give_the_same_fields(&RELEASE);
}
