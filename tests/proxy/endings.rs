//! How a session ends, and what happens when a side stops reading.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::common::{Done, Scratch};
use crate::support::{Wire, call, cancellation, events, eventually, gate_of_wait, refund, result, status, story};

fn start(scratch: &Scratch, script: &str) -> Child {
    let arguments = ["proxy", "--approve", "refund", "--wait", "1h", "--", "sh", "-c", script];
    let proxy = scratch.command(&arguments).stdin(Stdio::piped()).spawn().unwrap();
    eventually(|| (scratch.run(&["streams"]).text().contains("calls")).then_some(proxy.id()));
    proxy
}

fn terminate(proxy: &Child) {
    kill_process(Pid::from_child(proxy), Signal::TERM).unwrap();
}

#[test]
fn the_server_has_the_stderr_and_the_environment_but_no_variable_of_romdb() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["proxy", "--", "sh", "-c", r#"echo "[$KEPT][$ROMDB_TOKEN]" >&2; exit 3"#]);
    let done = Done::wait(command.env("KEPT", "yes").env("ROMDB_TOKEN", "secret").spawn().unwrap()).exits(3);
    assert!(done.stderr.contains("[yes][]") && done.stdout.is_empty(), "{}", done.stderr);
}

#[test]
fn a_server_that_cannot_start_and_a_bad_option_are_errors() {
    let scratch = Scratch::new();
    assert!(scratch.run(&["proxy", "--wait", "soon", "--", "sh"]).exits(5).stderr.contains("not an age"));
    assert!(!scratch.db().exists());
    assert!(scratch.run(&["proxy", "--", "no-such-server"]).exits(1).stderr.contains("no such program"));
}

#[test]
fn results_still_come_after_the_end_of_the_input() {
    let scratch = Scratch::new();
    let script = format!("cat > /dev/null; printf '%s' '{}'", result(1));
    assert_eq!(scratch.pipe(&["proxy", "--", "sh", "-c", &script], call(1, "a", "{}")).exits(0).text(), result(1));
    assert_eq!(story(&scratch), "call, result");
}

#[test]
fn the_end_of_the_input_ends_a_wait_and_leaves_the_gate_open() {
    let scratch = Scratch::new();
    let mut wire = Wire::gating(&scratch, "1h");
    wire.client_sends(refund(1));
    let gate = gate_of_wait(&scratch, 0);
    wire.end_input();
    assert!(wire.tool_error().contains(&format!("{gate}, and no decision came before the session ended")));
    wire.finish().exits(7);

    scratch.ok(&["approve", &gate]);
    let mut wire = Wire::gating(&scratch, "1h");
    wire.client_sends(refund(2));
    wire.end_input();
    assert_eq!(wire.server_gets(), refund(2));
}

#[test]
fn when_the_server_exits_every_request_gets_an_error() {
    let scratch = Scratch::new();
    // The sleeping child keeps the server's stdout open.
    let mut proxy = start(&scratch, "sleep 600 & read first; read second; exit 9");
    let mut requests = proxy.stdin.take().unwrap();
    requests.write_all(refund(1).as_bytes()).unwrap();
    let gate = gate_of_wait(&scratch, 0);
    requests.write_all((call(2, "a", "{}") + "{\"id\":3,\"method\":\"ping\"}\n").as_bytes()).unwrap();
    let mut replies = Done::wait(proxy).exits(9).lines();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!((replies.len(), &replies[0]["result"]["isError"]), (3, &true.into()));
    assert!(replies[1..].iter().all(|reply| reply["error"]["message"].as_str().unwrap().contains("status: 9")));
    assert!(story(&scratch).contains("lost SERVER_GONE"));
    assert_eq!(status(&scratch, &gate), "suspended");
}

#[test]
fn a_server_that_closes_its_output_is_stopped() {
    let scratch = Scratch::new();
    let mut proxy = start(&scratch, "exec sleep 600 >&-");
    let _requests = proxy.stdin.take();
    Done::wait(proxy).exits(128 + 15);
}

#[test]
fn a_signal_stops_even_a_server_that_ignores_it() {
    let scratch = Scratch::new();
    let mut proxy = start(&scratch, "trap '' TERM; echo ready; sleep 600");
    let _requests = proxy.stdin.take();
    proxy.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    terminate(&proxy);
    Done::wait(proxy).exits(128 + 9);
}

#[test]
fn a_server_that_stops_reading_holds_up_no_cancellation_and_no_signal() {
    let scratch = Scratch::new();
    let mut proxy = start(&scratch, "exec sleep 600");
    let mut requests = proxy.stdin.take().unwrap();
    let more_than_a_pipe_holds = call(2, "a", &format!("{{\"text\":\"{}\"}}", "x".repeat(2 << 20)));
    requests.write_all((refund(1) + &more_than_a_pipe_holds + &cancellation(1)).as_bytes()).unwrap();
    eventually(|| events(&scratch).into_iter().find(|event| event["event"] == "cancelled"));
    terminate(&proxy);
    assert_eq!(Done::wait(proxy).exits(128 + 15).json()["id"], 2);
}

#[test]
fn a_client_that_writes_before_it_reads_gets_every_line() {
    let scratch = Scratch::new();
    let mut proxy = start(&scratch, "exec cat");
    let line = format!("{{\"method\":\"note\",\"params\":\"{}\"}}\n", "x".repeat(100_000));
    proxy.stdin.take().unwrap().write_all(line.repeat(40).as_bytes()).unwrap();
    let echoed = BufReader::new(proxy.stdout.take().unwrap()).lines();
    assert_eq!(echoed.filter(|echo| echo.as_ref().unwrap() == line.trim()).count(), 40);
    Done::wait(proxy).exits(0);
}

#[test]
fn a_client_that_closes_its_end_ends_the_session() {
    let scratch = Scratch::new();
    let mut proxy = start(&scratch, "exec cat");
    drop(proxy.stdout.take());
    let mut requests = proxy.stdin.take().unwrap();
    requests.write_all(b"{}\n").unwrap();
    Done::wait(proxy).exits(0);
}
