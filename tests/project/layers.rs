//! The modules against the layers that `src/lib.rs` lists. Code that is only built for tests is left out.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const LAYERS: [&str; 7] = ["Vocabulary", "Formats", "Interpreter", "Storage", "Archive", "Services", "Adapters"];

/// One file, as its tokens. Comments are gone, and a string is one token.
struct Source {
    /// Its module's path, which is empty for a crate's root.
    module: Vec<String>,
    tokens: Vec<String>,
}

impl Source {
    fn new(module: &[&str], text: &str) -> Self {
        let mut tokens = Vec::new();
        flatten(text.parse().unwrap(), &mut tokens);
        Self { module: module.iter().map(|&name| name.into()).collect(), tokens }
    }

    fn is_in(&self, module: &str) -> bool {
        self.module.first().is_some_and(|top| top == module)
    }

    fn names(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|token| words.contains(&token.as_str()))
    }

    /// What it takes from the crate's root, through `crate::` or through enough of `super::`.
    fn roots(&self) -> Vec<&str> {
        let up = ["super", ":", ":"].repeat(self.module.len());
        let mut found = Vec::new();
        for start in 0..self.tokens.len() {
            let rest = &self.tokens[start..];
            for prefix in [&["crate", ":", ":"][..], &up] {
                if rest.get(..prefix.len()).is_some_and(|head| head == prefix) {
                    found.extend(first_segments(&rest[prefix.len()..]));
                }
            }
        }
        found
    }
}

/// Lists the tokens of every item that is not under `#[cfg(test)]`.
fn flatten(stream: TokenStream, tokens: &mut Vec<String>) {
    let mut trees = stream.into_iter();
    while let Some(tree) = trees.next() {
        let TokenTree::Group(group) = tree else {
            tokens.push(tree.to_string());
            continue;
        };
        if group.to_string().replace(' ', "") == "[cfg(test)]" {
            trees.find(|tree| match tree {
                TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
                other => matches!(other.to_string().as_str(), ";" | ","),
            });
        } else {
            tokens.push("{".into());
            flatten(group.stream(), tokens);
            tokens.push("}".into());
        }
    }
}

/// The first segment of a path, or of each path in a `{list}`.
fn first_segments(tokens: &[String]) -> Vec<&str> {
    if tokens[0] != "{" {
        return vec![&tokens[0]];
    }
    let (mut depth, mut found) = (0, Vec::new());
    for pair in tokens.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, pair[0].as_str()) {
            (0, _) => break,
            (1, "{" | ",") if pair[1] != "}" => found.push(pair[1].as_str()),
            _ => {}
        }
    }
    found
}

/// The file of `module` under `folder`, then those of the modules that it declares.
fn read(folder: &Path, root: &str, module: &[&str]) -> Vec<Source> {
    let stem = folder.join(module.join("/"));
    let paths =
        if module.is_empty() { vec![folder.join(root)] } else { vec![stem.with_extension("rs"), stem.join("mod.rs")] };
    let path = paths.iter().find(|path| path.exists()).unwrap_or_else(|| panic!("no file for {module:?}"));
    let source = Source::new(module, &fs::read_to_string(path).unwrap());
    let declared = source.tokens.windows(3).filter(|item| item[0] == "mod" && item[2] == ";" && item[1] != "fuzzing");
    let inner: Vec<_> = declared.flat_map(|item| read(folder, root, &[module, &[&item[1]]].concat())).collect();
    [source].into_iter().chain(inner).collect()
}

fn library() -> Vec<Source> {
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "lib.rs", &[])
}

fn command_line() -> Vec<Source> {
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/romdb"), "main.rs", &[])
}

/// The index in [`LAYERS`] of each top-level module, and of each name that `lib.rs` exports from one.
fn layers() -> BTreeMap<String, usize> {
    let text = include_str!("../../src/lib.rs");
    let (mut layer, mut layers) = (None, BTreeMap::new());
    for line in text.lines() {
        if let Some(heading) = line.strip_prefix("// ") {
            layer = LAYERS.iter().position(|name| *name == heading);
        } else if let (Some(layer), Some(name)) = (layer, line.trim_start_matches("pub ").strip_prefix("mod ")) {
            layers.insert(name.trim_end_matches(';').to_owned(), layer);
        }
    }
    let tokens = Source::new(&[], text).tokens;
    for at in (0..tokens.len()).filter(|&at| tokens[at] == "use") {
        let layer = layers[&tokens[at + 1]];
        layers.extend(first_segments(&tokens[at + 4..]).into_iter().map(|name| (name.to_owned(), layer)));
    }
    layers
}

/// What `source` takes from a layer after its own, or from a module that is in none.
fn upward<'a>(source: &'a Source, layers: &BTreeMap<String, usize>) -> Vec<&'a str> {
    let top = &source.module[0];
    let own = layers.get(top).unwrap_or_else(|| panic!("src/lib.rs puts `{top}` in no layer"));
    source.roots().into_iter().filter(|name| layers.get(*name).is_none_or(|layer| layer > own)).collect()
}

/// Fails unless some modules name one of `words`, and all of those are `allowed` to.
#[track_caller]
fn assert_confined(words: &[&str], allowed: impl Fn(&Source) -> bool) {
    let (inside, mut outside): (Vec<_>, _) =
        library().into_iter().filter(|source| source.names(words)).partition(allowed);
    outside.extend(command_line().into_iter().filter(|source| source.names(words)));
    let outside: Vec<_> = outside.iter().map(|source| source.module.join("::")).collect();
    assert!(outside.is_empty(), "{outside:?} must not name {words:?}");
    assert!(!inside.is_empty(), "no module names {words:?}");
}

#[test]
fn a_module_uses_only_its_own_layer_and_earlier_ones() {
    let (layers, mut faults) = (layers(), Vec::new());
    for source in &library()[1..] {
        faults.extend(upward(source, &layers).iter().map(|name| format!("{} uses {name}", source.module.join("::"))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_later_layer_is_found_however_it_is_named() {
    let text = r#"
        use crate::{error::{Error, Result}, run::Host, Reader};
        use super::super::audit::Finding;
        /// See [`crate::import`].
        fn open() { crate::store::open("crate::dump", super::Turn::new()); }
        #[cfg(test)]
        mod tests { use crate::Archive; }
        type Last = crate::Proof;
    "#;
    assert_eq!(
        upward(&Source::new(&["history", "body"], text), &layers()),
        ["run", "Reader", "audit", "store", "Proof"]
    );
}

#[test]
fn only_the_store_names_redb_or_bincode() {
    assert_confined(&["redb", "bincode"], |source| source.is_in("store"));
}

#[test]
fn only_adapters_are_async() {
    let layers = layers();
    assert_confined(&["async", "await", "tokio", "futures_util"], |source| {
        source.module.first().is_some_and(|top| LAYERS[layers[top]] == "Adapters")
    });
}

#[test]
fn only_the_sha_lanes_are_unsafe() {
    assert_confined(&["unsafe", "unsafe_code"], |source| source.is_in("digest") && source.module.len() > 1);
}
