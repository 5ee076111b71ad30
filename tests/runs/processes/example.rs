//! `examples/publish`, with the commands of its README.

use std::path::Path;

use super::shop::assert_says;
use crate::common::Scratch;

#[test]
fn the_price_list_is_published_only_after_approval_and_as_it_was_shown() {
    let (scratch, example) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/publish"));
    for name in ["README.md", "plan.json", "romdb.toml", "prices.sh", "prices.csv"] {
        std::fs::copy(example.join(name), scratch.path(name)).unwrap();
    }
    let text = |name| String::from_utf8(scratch.read(name)).unwrap();
    let (readme, prices) = (text("README.md"), text("prices.csv"));
    let commands: Vec<_> = readme.lines().filter_map(|line| line.strip_prefix("romdb ")?.split('#').next()).collect();
    assert_eq!(commands.len(), 6);
    for (number, command) in commands.into_iter().enumerate() {
        // Every second piece is inside quotes.
        let words = |(at, piece)| if at % 2 == 1 { vec![piece] } else { str::split_whitespace(piece).collect() };
        let args: Vec<_> = command.split('\'').enumerate().flat_map(words).collect();
        scratch.run(&args).exits(if args[0] == "run" { 3 } else { 0 });
        assert_eq!(scratch.path("site/prices.csv").exists(), number >= 3, "{command}");
    }
    assert_eq!(text("site/prices.csv"), prices);

    scratch.write("prices.csv", prices.replace("2.40", "2.50"));
    scratch.run(&["run", "dsl://shop/publish", "--run-id", "tuesday"]).exits(3);
    let shown = scratch.ok(&["gate", "tuesday:1"]);
    assert!(shown.contains("│ -espresso,2.40\n") && shown.contains("│ +espresso,2.50\n"), "{shown}");
    scratch.write("prices.csv", prices.replace("2.40", "2,40"));
    scratch.ok(&["approve", "tuesday:1", "--resume"]);
    assert_eq!(text("site/prices.csv"), prices.replace("2.40", "2.50"));
    assert_says(&scratch.run_json(&["run", "dsl://shop/publish"]).exits(1).json(), "line 2 of prices.csv");
}
