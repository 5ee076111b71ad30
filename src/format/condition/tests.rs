use super::*;

fn holds(text: &str, input: impl Into<Value>) -> Result<bool, String> {
    text.parse::<Condition>().unwrap().holds(&[("currency", "EUR")].into(), &input.into())
}

#[test]
fn a_condition_reads_args_and_input() {
    let order = [("amount", "12.50"), ("count", "3"), ("mail to", "ann@example.com"), ("urgent", "true")];
    for text in [
        "double(input.amount) < 100",
        "double(input.amount) * 2.0 == 25.0 && int(input.count) % 2 == 1",
        "args.currency in ['EUR', 'USD'] && !('coupon' in input)",
        "has(input.urgent) && !has(input.coupon) && bool(input.urgent)",
        r"input['mail to'].matches('^\\w+@example\\.com$') && input['mail to'].endsWith('.com')",
        "size(input) == 4 && input.count.size() == 1",
        "input.exists(key, input[key] == '3') && input.all(key, key != '') && input.exists_one(key, key == 'count')",
        "input.urgent > '2026-06-04' && string(input.count) > input.amount",
        "[1, 2].all(input, input > 0)",
        "double(input.amount) < {'EUR': 100.0, 'USD': 120.0}[args.currency]",
        "(has(input.fee) ? double(input.fee) : 0.0) == 0.0",
        "input.missing == 'x' || true // the left side does not matter",
    ] {
        assert_eq!(holds(text, order), Ok(true), "{text}");
        assert_eq!(holds(&format!("!({text}\n)"), order), Ok(false), "{text}");
    }
}

#[test]
fn an_expression_that_would_go_wrong_in_silence_is_refused() {
    for (text, words) in [
        ("input.amount > 100", "compares text with an integer"),
        ("input.urgent == true", "compares text with a boolean"),
        ("input['amount'] != 0.5", "compares text with a double"),
        ("input.coupon == null", "compares text with null"),
        ("input.code in [401, 403]", "compares text with an integer"),
        ("[1, 2].exists(n, input.code == n)", "compares text with an integer"),
        ("input.amount > '100'", "letter by letter"),
        ("input.amount > input.limit", "letter by letter"),
        ("input.exists(key, input[key] <= args.limit)", "letter by letter"),
        ("input.urgent", "gives text"),
        ("input.urgent && true", "`&&` cannot be used like this, on text and a boolean"),
        ("double(input.amount) * 2 > 1", "a double and an integer"),
        ("input.order.total == '1'", "a member of text"),
        ("amount > 1", "unknown name `amount`"),
        ("float(input.amount) > 1.0", "unknown function `float`"),
        ("input.a.matches(input.b)", "text in quotes"),
        ("input.a.matches('(')", "unclosed group"),
        ("input.a = 'b'", "not a CEL expression"),
        ("", "not a CEL expression"),
    ] {
        let error = text.parse::<Condition>().unwrap_err();
        assert!(error.message().contains(words), "{text}: {error}");
    }
}

#[test]
fn a_syntax_error_has_its_place() {
    let error = "true &&\n  'é' == )".parse::<Condition>().unwrap_err();
    assert_eq!(error.location().map(|place| (place.line, place.column)), Some((2, 10)));
}

#[test]
fn an_amount_that_is_no_number_is_neither_small_nor_large() {
    for amount in ["NaN", "nan", "-NaN", "", " 500", "1,000", "$5", "0x10"] {
        assert!(holds("double(input.amount) > 100.0", [("amount", amount)]).is_err(), "{amount}");
    }
    assert!(holds("double(input.a) / double(input.a) > 0.5", [("a", "0")]).is_err());
    assert!(holds("[0.0, 1].exists(n, n / n > 0.5 && n == 0.0)", Value::new()).is_err());
    assert_eq!(holds("double(input.amount) > 100.0", Value::new()), Err("there is no member `amount`".into()));
    assert_eq!(holds("double(input.amount) > 100.0", [("amount", "1e999")]), Ok(true));
}

#[test]
fn a_macro_takes_the_keys_in_one_order() {
    let input: Value = ('a'..='z').map(|key| (key.to_string(), "")).collect();
    assert_eq!(
        holds("input.map(key, key)[0] == 'a' && input.filter(key, key > 'w') == ['x', 'y', 'z']", input),
        Ok(true)
    );
}

#[test]
fn costly_work_is_refused_before_it_begins() {
    let nested = |times| "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(n, ".repeat(times) + "true" + &")".repeat(times);
    let doubling = format!("size(['0123456789']{}) > 0", ".map(x, x + x + x + x + x + x + x + x)".repeat(12));
    assert_eq!(holds(&nested(3), Value::new()), Ok(true));
    for text in [nested(9), doubling] {
        assert!(text.parse::<Condition>().unwrap_err().message().contains("too long"), "{text}");
    }

    let many: Value = (0..1000).map(|key| (key.to_string(), "x")).collect();
    let long = Value::from([("note", "ab".repeat(1 << 20)), ("amount", "5".into())]);
    assert_eq!(holds("input.all(a, input[a] == 'x')", many.clone()), Ok(true));
    assert_eq!(holds("input.note.contains('ba') && int(input.amount) == 5", long.clone()), Ok(true));
    for (text, input) in
        [("input.all(a, input.all(b, input.all(c, true)))", many), ("input.note.matches('a[ab]{900}c')", long)]
    {
        assert!(holds(text, input).unwrap_err().contains("too long"), "{text}");
    }
}

#[test]
fn no_text_overflows_the_stack_or_panics() {
    let most = limits::CONDITION_BYTES;
    let pieces =
        ["(", "[", "{1:", "!", "-", "1+", "a.", "a[", "a(", "true?1:", "true?", "true||", "[1].all(x,", "size("];
    for piece in pieces {
        for times in [check::MOST_DEPTH - 3, check::MOST_DEPTH + 1, (most - 4) / piece.len()] {
            let closing = piece.chars().filter_map(|it| "([{".find(it).map(|at| &")]}"[at..=at])).next_back();
            let closed = piece.repeat(times) + "true" + &closing.unwrap_or_default().repeat(times);
            for text in [piece.repeat(times), closed] {
                let stored = Condition::unchecked(text.clone()).holds(&Value::new(), &Value::new());
                assert!(stored.is_err() || text.parse::<Condition>().is_ok(), "{text}");
            }
        }
    }
    assert_eq!(holds(&("[1].all(x,".repeat(13) + "true" + &")".repeat(13)), Value::new()), Ok(true));
    assert!(" ".repeat(most + 1).parse::<Condition>().unwrap_err().message().contains("limit"));
}

#[test]
fn random_expressions_are_refused_or_give_the_same_answer_twice() {
    const WORDS: &str = r#"input args input.n input['é'] k . , ( ) [ ] { } : ? ! - + * / % == < && || in true null 0 1u 0.0
        9223372036854775807 -9223372036854775808 '' 'é' "\u00e9" '\x' b'a' r'' """ 0x 1e has( size( int( uint( double( string(
        bool( .all(k, .map(k, .filter(k, .exists_one(k, .matches('a') .contains( //"#;
    let (words, input) = (Vec::from_iter(WORDS.split_whitespace()), Value::from([("n", "3"), ("é", "")]));
    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..50_000 {
        let text: String = (0..rng.usize(1..8)).map(|_| words[rng.usize(..words.len())]).collect();
        if let Ok(condition) = text.parse::<Condition>() {
            assert_eq!(condition.holds(&input, &input), Condition::unchecked(text).holds(&input, &input));
            accepted += 1;
        }
    }
    assert!(accepted > 100, "{accepted}");
}
