//! The memory that one large request takes, as the peak resident size of the process above its idle size.

use crate::command::Serving;
use crate::common::Scratch;
use crate::support::{plan, text};

const BYTES: usize = 4 << 20;
/// A request may take about five times its size. The margin above that is for thread stacks and the allocator's slack.
const MOST_TIMES: usize = 7;

/// A large call, and words in its answer.
struct Case {
    path: &'static str,
    operation: &'static str,
    /// With `@` in place of the document.
    arguments: &'static str,
    document: String,
    /// Whether the document travels over HTTP as a string.
    is_text: bool,
    answer: &'static str,
}

/// `shape`, with its `@` replaced by enough items to fill a request. A `#` in the item becomes a unique key.
fn filled(shape: &str, item: &str) -> String {
    let (mut items, mut number) = (String::new(), 0);
    while items.len() < BYTES {
        number += 1;
        items += &if item.contains('#') { item.replace('#', &format!("{number:x}")) } else { item.repeat(100) };
    }
    shape.replace('@', &items)
}

fn cases() -> Vec<Case> {
    let case = |(path, operation, arguments, is_text), shape, item, answer| Case {
        path,
        operation,
        arguments,
        document: filled(shape, item),
        is_text,
        answer,
    };
    let about = ("/", "archive.about", r#"{"x": @}"#, false);
    let start = |is_text| ("/rom/dsl/team/empty", "launch.start", r#"{"input": @, "wait_ms": 10000}"#, is_text);
    let propose = ("/rom/dsl", "plans.propose", r#"{"id": "dsl://team/large", "plan": @}"#, true);
    let save =
        ("/rom/history", "histories.save", r#"{"id": "history://team/a", "generated_at": "0", "content": @}"#, true);
    let append = ("/streams", "appending.append", r#"{"id": "stream://team/a", "events": @}"#, false);
    let call = r#"{"type":"Pipeline","steps":[{"type":"CallCapability","name":"dsl://team/empty","args":{@"z":0}}]}"#;
    vec![
        case(about, "[@0]", r#"{"a":0},"#, "rror"),
        case(start(false), r#"{"a":[@0]}"#, r#"{"a":0},"#, "team/empty"),
        case(start(true), r#"{"a":"@"}"#, "x", "team/empty"),
        case(start(false), r#"{@"z":0}"#, r##""#":0,"##, "limit of 10000 keys"),
        case(
            propose,
            r#"{"type":"Pipeline","steps":[@{"type":"Step","name":"z"}]}"#,
            r#"{"type":"Step","name":"a"},"#,
            "created",
        ),
        case(propose, call, r##""#":0,"##, "created"),
        case(save, r#"[@{"role":"a","content":""}]"#, r#"{"role":"user","content":"Hi"},"#, "created"),
        case(save, r#"[{"role":"a","content":"","timestamp":[@0]}]"#, r#"{"a":0},"#, "not a timestamp"),
        case(append, r#"["@"]"#, "x", "created"),
        case(append, "[@0]", "0,", "limit of 10000 items"),
    ]
}

fn archive() -> Scratch {
    let scratch = Scratch::new();
    // An unoptimised build on a loaded machine needs the time.
    scratch.write("romdb.toml", "[server]\nrequest_timeout = \"10m\"\nread_timeout = \"1m\"");
    scratch.ok(&["put", "dsl://team/empty", scratch.write("plan.json", plan(&[]))]);
    scratch
}

fn resident(process: u32, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim().strip_suffix(" kB").unwrap().parse::<usize>().unwrap() << 10
}

impl Case {
    /// Has `process` answer these `arguments`.
    fn check(&self, process: u32, arguments: &str, send: impl FnOnce() -> String) {
        let idle = resident(process, "VmRSS:");
        let answer = send();
        assert!(answer.contains(self.answer), "{arguments:.100}: {answer:.400}");
        let (taken, size) = (resident(process, "VmHWM:") - idle, arguments.len());
        assert!(taken <= MOST_TIMES * size, "{arguments:.100}: {size} bytes took {taken}");
    }
}

#[test]
fn a_request_takes_memory_in_proportion_to_its_size() {
    for case in cases() {
        let scratch = archive();
        let serving = Serving::start(&scratch);
        let user = serving.user(text(&serving.announced["token"]));
        user.ok("/rom/dsl/team/empty", "launch.start", serde_json::json!({}));
        let document =
            if case.is_text { serde_json::to_string(&case.document).unwrap() } else { case.document.clone() };
        let arguments = case.arguments.replace('@', &document);
        case.check(serving.process(), &arguments, || {
            String::from_utf8(user.connect().call_as_written(case.path, case.operation, &arguments).into_body())
                .unwrap()
        });
    }
}

#[cfg(feature = "mcp")]
#[test]
fn a_line_of_an_agent_takes_memory_in_proportion_to_its_size() {
    for case in cases() {
        let scratch = archive();
        let mut agent = crate::agent::Agent::start(scratch.command(&["mcp", "--allow-run", "--allow-append"]));
        agent.invoke_as_written("/rom/dsl/team/empty", "start", "{}").unwrap();
        // A first call fetches interfaces and brings in code, which takes the same memory for a line of any size.
        agent.invoke_as_written(case.path, "none", "{}").unwrap_err();
        agent
            .invoke_as_written(
                "/rom/dsl",
                "propose",
                &format!(r#"{{"id": "dsl://team/small", "plan": {}}}"#, plan(&[])),
            )
            .unwrap();
        let (arguments, operation) =
            (case.arguments.replace('@', &case.document), case.operation.split_once('.').unwrap().1);
        case.check(agent.process(), &arguments, || {
            format!(
                "{:?}",
                agent.invoke_as_written(case.path, operation, &arguments).map_err(|error| format!("error: {error}"))
            )
        });
    }
}
