//! `romdb.toml`: what it sets, its mistakes, and its encodings.

use romdb::{Config, ErrorKind, Host};
use serde_json::json;

use crate::support::*;

const FULL: &str = r#"
[capability."確認"]
command = ["true"]
effect = "idempotent"
timeout = "1m 30s"

[capability.Refund]
mcp = { command = ["python3", "server.py"], tool = "refund" }
from_value = { order = "id" }
approval = "other"

[environment]
seed = 42
parameters = { temperature = 0.50, greedy = true, stop = "。" }

[[provider]]
provider_id = "local"
model_id = "small"
capacity_snapshot = { context_tokens = 8192 }

[[provider]]
provider_id = "remote"
model_id = "large"
"#;

#[test]
fn a_file_means_the_same_in_any_encoding_and_with_any_line_ends() {
    let bench = Bench::new();
    let (path, marked) = (bench.folder.path().join("romdb.toml"), format!("\u{feff}{}", FULL.replace('\n', "\r\n")));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for bytes in [FULL.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        std::fs::write(&path, bytes).unwrap();
        let host = Host::new(&bench.archive).config(&Config::load(&path).unwrap());
        assert!(host.catalog().contains("確認") && host.catalog().contains("Refund"));
        let run = host.run(save(&host, "empty", [])).start().unwrap();
        let provider = json!({
            "provider_id": "local", "model_id": "small", "quantization_profile": "none",
            "capacity_snapshot": {"context_tokens": "8192"},
        });
        let parameters = json!({"temperature": "0.50", "greedy": "true", "stop": "。"});
        let expected = json!({"seed": 42, "parameters": parameters, "compute_shape": {}, "provider": provider});
        assert_eq!(json!(run.environment()), expected);
    }
    refused(Config::parse(b"# caf\xe9\n", "."), ErrorKind::Invalid, "UTF-8");
    refused(Config::load(path.with_extension("missing")), ErrorKind::NotFound, "romdb.missing");
}

#[test]
fn a_run_locks_the_provider_that_it_names() {
    let bench = Bench::new();
    let host = Host::new(&bench.archive).config(&Config::parse(FULL, ".").unwrap());
    let run = host.run(save(&host, "empty", []));
    for (id, model) in [("remote", "large"), ("none", "none")] {
        assert_eq!(run.clone().provider(id).start().unwrap().environment().unwrap().provider().model_id(), model);
    }
    let error = refused(run.provider("locl").start(), ErrorKind::Invalid, "no provider `locl`");
    assert_eq!(error.help(), Some("the providers are local, remote, none"));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let provider = "[[provider]]\nprovider_id = 'a'\nmodel_id = 'm'\n";
    let tail = |line: &str| format!("[capability.A]\ncommand = ['true']\n{line}");
    let cases = [
        ("[capabilities.A]".to_owned(), 1, "did you mean `capability`?"),
        (tail("aproval = 'required'"), 3, "did you mean `approval`?"),
        (tail("effect = 'idempotant'"), 3, "did you mean `idempotent`?"),
        (tail("approval = true"), 3, r#"`approval` must be "required" or "other""#),
        ("[capability]\nA = './act'".into(), 2, "expected a table with `command` or `mcp`"),
        (tail("timeout = 30"), 3, "a string with a unit"),
        (tail("timeout = '30'"), 3, "a string with a unit"),
        (tail("timeout = '0s'"), 3, "more than zero"),
        (tail("timeout = '-5s'"), 3, "more than zero"),
        (tail("when = 'input.amount > 100'"), 3, "`when`: the expression compares text with an integer"),
        (tail("approval_when = 'inptu.a == \"\"'"), 3, "did you mean `input`?"),
        (tail("when = '''\ntrue &&\n  )\n'''"), 5, "not a CEL expression"),
        (tail("when = true"), 3, "expected a string"),
        (tail("approval = 'other'\napproval_when = 'true'"), 4, "need the approval `each`"),
        (tail("approver = 'alice'"), 3, "even for one name"),
        (tail("approver = ['other']"), 3, "with no brackets"),
        (tail("approver = ['alice, bob']"), 3, "the name of one subject"),
        (tail("approver = []"), 3, "at least one name"),
        (tail("retry = 3"), 3, "attempts = 3"),
        (tail("retry = { attempts = 0 }"), 3, "at least 1"),
        (tail("retry = { attempts = 3, backof = '1s' }"), 3, "did you mean `backoff`?"),
        (tail("retry = { attempts = 3, backoff = 1 }"), 3, "a string with a unit"),
        (tail("retry = { attempts = 3, codes = [] }"), 3, "at least one error code"),
        (tail("on_error = 'paus'"), 3, "did you mean `pause`?"),
        (tail("gate_timeout = '1 month'"), 3, "a string with a unit"),
        (tail("stdout = ' '"), 3, "must name a key"),
        (tail("from_value = { a = 'b' }"), 1, "are for `mcp` tools"),
        (tail("mcp = { command = ['x'], tool = 't' }"), 1, "either `command` or `mcp`"),
        (tail("[capability.A]"), 3, "duplicate key"),
        ("[capability.A]\neffect = 'pure'".into(), 1, "either `command` or `mcp`"),
        ("[capability.A]\ncommand = 'git status'".into(), 2, "no shell reads it"),
        ("[capability.A]\ncommand = []".into(), 2, "the program first"),
        ("[capability.A]\ncommand = ['sleep', 5]".into(), 2, "a list of strings"),
        ("[capability.A]\ncommand = [“true”]".into(), 2, "quote"),
        ("[capability.A]\nmcp = { command = ['x'] }".into(), 2, "missing field `tool`"),
        ("[capability.'dsl://a/b']\ncommand = ['true']".into(), 1, "no plan could call it"),
        ("[environment]\nseed = 9007199254740992".into(), 2, "below 2^53"),
        ("[environment]\nparameters = { stop = ['a'] }".into(), 2, "`stop` must be a string"),
        (provider.repeat(2), 5, "`a` is taken"),
        (provider.replace("'a'", "'none'"), 2, "`none` is taken"),
        (provider.replace("[[provider]]", "[provider]"), 1, "[[provider]]"),
    ];
    for (toml, line, words) in cases {
        let error = Config::parse(&toml, ".").unwrap_err();
        let said = format!("{} {}", error.message(), error.help().unwrap_or_default());
        assert!(said.contains(words), "{toml}\n{said}");
        assert_eq!((error.code(), error.location().unwrap().line), ("INVALID_CONFIG", line), "{toml}");
    }
}

#[test]
fn a_syntax_error_in_an_expression_is_shown_at_its_column_of_the_file() {
    let error = Config::parse("[capability.A]\ncommand = ['true']\nwhen = \"'é' == )\"", ".").unwrap_err();
    assert_eq!(error.location().map(|place| (place.line, place.column)), Some((3, 16)));
}

#[cfg(not(feature = "mcp"))]
#[test]
fn a_build_without_mcp_saves_a_plan_that_uses_a_tool_but_does_not_start_it() {
    let bench = Bench::new();
    let host = Host::new(&bench.archive).config(&Config::parse(FULL, ".").unwrap());
    let plan = save(&host, "p", [suspend(), call("Refund")]);
    refused(host.run(plan).start(), ErrorKind::Invalid, "cannot be called by this build");
}
