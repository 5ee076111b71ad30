//! What each spelling of a timeout means.

use romdb::{Plan, Result};

use crate::{pipeline, until};

fn parse(timeout: &str) -> Result<Plan> {
    Plan::parse(pipeline(&[&until(timeout, 1, &[])]))
}

#[test]
fn each_shape_has_aikernels_value() {
    let cases = [
        ("90", "1m 30s"),
        ("0.57", "0.5699999s"),
        ("-1e-8", "0s"),
        ("1E2", "1m 40s"),
        (r#""10""#, "10d"),
        (r#""\u3000 0:1\n""#, "1m"),
        (r#""1.2:3""#, "1d 2h 3m"),
        (r#""23:59:59""#, "23h 59m 59s"),
        (r#""24:1:2""#, "24d 1h 2m"),
        (r#""1.2:3:4.5""#, "1d 2h 3m 4.5s"),
        (r#""1:2:3:4.5""#, "1d 2h 3m 4.5s"),
        (r#""1:2:3:.5""#, "1d 2h 3m 0.5s"),
        (r#""0:0:.5""#, "0.5s"),
        (r#""-0:0:0.00000004""#, "0s"),
        (r#""0:0:0.00000005""#, "0.0000001s"),
        (r#""0:0:0.09999999""#, "0.1s"),
        (r#""0:0:0.000000000000000000000000000000000000000000009999999""#, "0s"),
        (r#""000000000000000000000000000000000000000000001:02""#, "1h 2m"),
        (r#""10675199.02:48:05.4775807""#, "10675199d 2h 48m 5.4775807s"),
    ];
    for (timeout, meaning) in cases {
        assert_eq!(parse(timeout).unwrap().tree(), format!("pipeline\n└─ loop until {meaning}, at most once\n"));
    }
}

#[test]
fn other_shapes_and_fields_out_of_range_are_invalid() {
    let texts = "+1 --1 - 1: :1 1::1 0:0: 0:0:. .1:2 1:2.5 1.2.3:4 1.2:3:4:5 1:2:3:4:5 1.24:0 1.24:0:0 24:0:0.5 24:24:0 \
        1:24:0:0 0:0:60 0:+1 0:0:0.50000000 １ 1e1 99999999999999999999 10675199.02:48:05.4775808";
    for text in texts.split(' ').chain(["1 :2", "- 1"]) {
        assert_eq!(parse(&format!("\"{text}\"")).unwrap_err().code(), "INVALID_DSL", "{text}");
    }
}

#[test]
fn a_negative_timeout_that_fits_is_a_fault_of_compilation() {
    for timeout in ["-1e-7", "-922337203685", r#""-0:0:0.0000001""#, r#""-10675199.02:48:05.4775808""#] {
        assert_eq!(parse(timeout).unwrap_err().code(), "DSL_COMPILE_ERROR", "{timeout}");
    }
    for timeout in ["-922337203686", r#""-10675199.02:48:05.4775809""#] {
        assert_eq!(parse(timeout).unwrap_err().code(), "INVALID_DSL", "{timeout}");
    }
}

#[test]
fn only_days_that_look_like_something_else_are_warned_of() {
    for (timeout, meaning) in [(r#""10""#, "means 10d;"), (r#""24:00:00""#, "means 24d;")] {
        assert!(parse(timeout).unwrap().warnings()[0].message().contains(meaning));
    }
    for timeout in ["10", r#""0""#, r#""23:00:00""#, r#""10.00:00:00""#, r#""10:00:00:00""#] {
        assert_eq!(parse(timeout).unwrap().warnings(), [], "{timeout}");
    }
}
