//! Requests and responses as logs, batches and data sets wrap them, and texts that apps keep beside a message.

use serde_json::{Value, json};

use crate::formats::transcript;

fn message(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

#[test]
fn question_and_answer_are_shown_however_they_are_wrapped() {
    let (asked, answered) = (json!([message("user", "Q")]), message("assistant", "A"));
    let (request, response) = (json!({"messages": asked}), json!({"choices": [{"message": answered}]}));
    let parts = |text| json!([{"text": text}]);
    for entry in [
        json!({"messages": asked, "response": response}),
        json!({"request": request, "response": response}),
        json!({"custom_id": "1", "body": request, "response": {"status_code": 200, "body": response}}),
        json!({"request": {"model": "m", "input": "Q"}, "response": {"output": [answered]}}),
        json!({"contents": [{"parts": parts("Q")}], "candidates": [{"content": {"role": "model", "parts": parts("A")}}]}),
    ] {
        assert_eq!(transcript(&entry), ["user: Q", "assistant: A"], "{entry}");
    }
    assert_eq!(transcript(json!({"model": "m", "instructions": "S", "input": "Q"})), ["system: S", "user: Q"]);
    assert_eq!(
        transcript(json!({"input": request, "preferred_output": [answered]}))[1],
        "assistant: [preferred_output]\nA"
    );
    assert_eq!(transcript(json!({"messages": asked, "response": "A"}))[1], "assistant: [response]\nA");
}

#[test]
fn alternative_answers_and_reasoning_are_labelled() {
    let choices = ["A", "B"].map(|text| json!({"message": message("assistant", text)}));
    assert_eq!(transcript(json!({"choices": choices})), ["assistant: [choice 1]\nA", "assistant: [choice 2]\nB"]);
    let content = json!([{"type": "reasoning", "text": "Hm"}, {"type": "text", "text": "A"}]);
    assert_eq!(transcript(json!({"role": "assistant", "content": content})), ["assistant: [reasoning]\nHm\n\nA"]);
}

#[test]
fn chatgpt_shows_a_research_report_and_the_passage_that_the_user_quoted() {
    let state = json!({"report_message": {"content": {"parts": ["Report"]}}});
    for state in [state.to_string().into(), state] {
        let metadata = json!({"targeted_reply": "Passage", "chatgpt_sdk": {"widget_state": state}});
        let message = json!({"author": {"role": "user"}, "content": {"parts": ["Q"]}, "metadata": metadata});
        let shown = transcript(json!({"mapping": {"a": {"message": message}}}));
        assert_eq!(shown, ["user: [quote]\nPassage\n\nQ", "assistant: Report"]);
    }
}

#[test]
fn librechat_shows_quotes_failures_sources_and_feedback() {
    let call = json!({"id": "c", "name": "look", "output": "No", "runStepStatus": "failed"});
    let pages = json!({"organic": [{"title": "Tides", "link": "https://example.com"}]});
    let message = json!({
        "isCreatedByUser": false, "quotes": ["Passage"], "content": [{"type": "tool_call", "tool_call": call}],
        "attachments": [{"type": "web_search", "web_search": pages}], "feedback": {"text": "Wrong"},
    });
    let shown = transcript(json!({"messages": [message]})).join("\n");
    for part in ["[quote]\nPassage", "call id: c, failed]", "[source: Tides https://example.com]", "Wrong"] {
        assert!(shown.contains(part) && !shown.contains("not shown"), "{shown}");
    }
}
