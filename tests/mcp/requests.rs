//! What a tool is given.

use romdb::Digest;
use serde_json::json;

use crate::support::*;

const TYPED: &str = r#"tool='{"name":"t","inputSchema":{"type":"object","properties":{
    "big":{"type":"integer"},"amount":{"type":"number"},"deep":{"type":"object"}}}}'
    tool=$(say "$tool" | tr -d '\n')"#;
const MAPPED: &str = "from_value = { big = 'big', amount = 'amount', deep = 'deep' }";

#[test]
fn arguments_keep_their_digits_at_any_depth() {
    let bench = Bench::with(TYPED, MAPPED);
    let input = r#"{"big": 123456789012345678901234567, "amount": 1234567890.123456789,
        "deep": {"a": [{"b": 10.10},
                       -0.1000000000000000000001e-3]}}"#;
    output(bench.run(&["T"], input));
    let sent = r#"{"amount":1234567890.123456789,"big":123456789012345678901234567,"deep":{"a":[{"b":10.10},-0.1000000000000000000001e-3]}}"#;
    assert!(bench.text("heard").contains(sent), "{}", bench.text("heard"));
}

#[test]
fn a_fraction_too_fine_for_a_float_is_no_integer() {
    let bench = Bench::with(TYPED, MAPPED);
    stands(&bench.run(&["T"], r#"{"big": 9007199254740993.5}"#), "failed", "takes `big` as integer");
    assert!(bench.heard("tools/call").is_empty());
}

#[test]
fn a_tool_is_given_the_environment_that_the_dump_records() {
    let settings = "effect = 'pure'\ncall_id = 'key'
        [environment]\nseed = 4242\nparameters = { temperature = '0.70' }\ncompute_shape = { threads = '2' }
        [[provider]]\nprovider_id = 'local'\nmodel_id = 'tiny'";
    let bench = Bench::with("", settings);
    let scratch = &bench.0;
    bench.save(&["T"]);
    scratch.ok(&["put", "material://m/text", scratch.write("text", "Refunds need an approval.")]);
    scratch.ok(&["put", "material://m/bytes", scratch.write("bytes", [0xff, 0])]);
    let given = ["--prompt", scratch.write("prompt", "Be brief."), "--material", "material://m/text"];
    scratch.ok(&[&["run", "dsl://t/plan", "--run-id", "r", "--material", "material://m/bytes"], &given[..]].concat());

    let call = &bench.heard("tools/call")[0]["params"];
    let provider =
        json!({"provider_id": "local", "model_id": "tiny", "quantization_profile": "none", "capacity_snapshot": {}});
    let meta = json!({
        "romdb/capability": "T",
        "romdb/run": "r",
        "romdb/call": call["arguments"]["key"],
        "romdb/environment":
            {"seed": 4242, "parameters": {"temperature": "0.70"}, "compute_shape": {"threads": "2"}, "provider": provider},
        "romdb/prompt": "Be brief.",
        "romdb/materials": [
            {"id": "material://m/bytes", "digest": Digest::of([0xff, 0]), "base64": "/wA="},
            {"id": "material://m/text", "digest": Digest::of(scratch.read("text")), "text": "Refunds need an approval."},
        ],
    });
    assert_eq!(call["_meta"], meta);

    scratch.write("romdb.toml", bench.text("romdb.toml").replace("4242", "7"));
    scratch.ok(&["dump", "r", "--id", "dump://t/r"]);
    assert_eq!(scratch.json(&["replay", "dump://t/r"])["calls_repeated"], 1);
    assert_eq!(bench.heard("tools/call")[1]["params"]["_meta"], meta);
}
