//! For tests that lack a tool. `tests/wire` compiles it too.

use std::io::Write;

/// Says that the test is skipped for want of something. In CI that is a failure. So it is under
/// nextest, which would hide the words and count the test as passed.
pub fn skip(lacking: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI lacks {lacking}");
    assert!(
        std::env::var_os("NEXTEST").is_none(),
        "this test needs {lacking}; `cargo test` would skip it"
    );
    // The harness would hide what `eprintln!` prints in a test that passes.
    let test = std::thread::current();
    let test = test.name().unwrap_or("a test");
    writeln!(std::io::stderr(), "skipped: {test} needs {lacking}").ok();
}
