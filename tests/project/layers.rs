//! The rules about the folders of `src/` that the compiler cannot check. Comments and test code are exempt.

use std::path::Path;
use std::sync::LazyLock;

use proc_macro2::{TokenStream, TokenTree};

const IO: &str = "std::fs std::net std::process std::env std::os std::path io::stdin io::stdout io::stderr \
    print println eprint eprintln base::files read_file tempfile walkdir rustix procfs";
const STORAGE: &str = "redb bincode";
const ASYNC: &str = "async await tokio futures_util";
/// Its locks can hang in a forked child. `base::sync` says why.
const NOT_FORK_SAFE: &str = "parking_lot";
const TEST_ONLY: [&str; 4] = ["[cfg(test)]", "[cfg(all(test,", "[cfg(fuzzing)]", "[cfg(any(test,fuzzing))]"];

static LIB: LazyLock<Vec<String>> = LazyLock::new(|| paths(include_str!("../../src/lib.rs").parse().unwrap(), ""));

/// Every word and path in the code. `a::{b, c}` gives `a`, `a::b` and `a::c`, and `mod a` gives `mod::a`.
/// `prefix` is the path in front of the braces that the code is in.
fn paths(code: TokenStream, prefix: &str) -> Vec<String> {
    let (mut found, mut path, mut tokens) = (Vec::new(), String::new(), code.into_iter());
    while let Some(token) = tokens.next() {
        let (text, before) = (token.to_string().replace(' ', ""), std::mem::take(&mut path));
        let parent = if before.ends_with("::") { &before } else { prefix };
        match token {
            // Skip the item that the attribute applies to.
            _ if TEST_ONLY.iter().any(|attribute| text.starts_with(attribute)) => {
                tokens.find(|token| token.to_string().starts_with(['{', ';', ',']));
            }
            TokenTree::Group(group) => found.extend(paths(group.stream(), parent)),
            _ if text == ":" => path = before + ":",
            _ if text == "mod" => path = "mod::".to_owned(),
            _ if text == "*" || matches!(token, TokenTree::Ident(_)) => {
                path = format!("{parent}{text}");
                found.push(path.clone());
            }
            _ => {}
        }
    }
    found
}

fn declared_modules(code: &[String]) -> impl Iterator<Item = &str> {
    code.iter().filter_map(|path| path.strip_prefix("mod::"))
}

/// The paths in `code` that break a rule. `module` is the code's place under `src/`, such as `format/leaf`.
fn faults(module: &Path, code: &[String]) -> Vec<String> {
    let is_in = |folders: &[&str]| folders.iter().any(|folder| module.starts_with(folder));
    let rules = [
        (IO, is_in(&["format", "machine"])),
        (STORAGE, !is_in(&["archive/store"])),
        (ASYNC, !is_in(&["server", "mcp", "remote"])),
        (NOT_FORK_SAFE, !is_in(&["bin"])),
    ];
    let words = rules.iter().filter(|(_, applies)| *applies).flat_map(|(words, _)| words.split(' '));
    let mut banned: Vec<_> = words.map(|word| format!("::{word}")).collect();
    // A later folder is banned by its own name, and by each name that `lib.rs` exports from it.
    for later in declared_modules(&LIB).skip_while(|folder| !is_in(&[folder])).skip(1) {
        let exports = LIB.iter().filter_map(|path| path.strip_prefix(&format!("{later}::"))?.rsplit("::").next());
        for name in exports.chain([later, "*"]) {
            banned.extend([format!("::crate::{name}"), format!("::{}{name}", "super::".repeat(module.iter().count()))]);
        }
    }
    code.iter().filter(|path| banned.iter().any(|end| format!("::{path}").ends_with(end))).cloned().collect()
}

#[test]
fn every_module_keeps_the_rules() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut pending: Vec<_> = declared_modules(&LIB).chain(["bin/romdb"]).map(|name| src.join(name)).collect();
    let (mut checked, mut found) = (0, Vec::new());
    while let Some(stem) = pending.pop() {
        let files = [stem.with_extension("rs"), stem.join("mod.rs"), stem.join("main.rs")];
        // An inline module has no file, and is checked with its parent.
        let Some(file) = files.iter().find(|file| file.exists()) else { continue };
        let code = paths(std::fs::read_to_string(file).unwrap().parse().unwrap(), "");
        pending.extend(declared_modules(&code).map(|name| stem.join(name)));
        let faults = faults(stem.strip_prefix(&src).unwrap(), &code);
        found.extend(faults.iter().map(|path| format!("{} may not use {path}", file.display())));
        checked += 1;
    }
    assert!(found.is_empty(), "{found:#?}");
    assert!(checked > 200, "only {checked} files were found");
}

#[test]
fn each_rule_can_fail() {
    let code = r#"
        use crate::{base::error::{Error, Result}, run::Host, Reader};
        use {super::super::audit::Finding, std::{fmt, fs::File}};
        /// See [`crate::transfer`].
        async fn open() -> redb::Database { super::Turn::new("crate::replay", crate::Proof) }
        #[cfg(test)]
        mod tests { use crate::Archive; }
        use crate::*;
    "#;
    let faults_in = |module: &str| faults(module.as_ref(), &paths(code.parse().unwrap(), "")).join(" ");
    assert_eq!(faults_in("format/history"), "crate::run crate::Reader super::super::audit std::fs async redb crate::*");
    assert_eq!(faults_in("archive/store"), "crate::run super::super::audit async crate::*");
    assert_eq!(faults_in("remote/push"), "redb crate::*");
}
