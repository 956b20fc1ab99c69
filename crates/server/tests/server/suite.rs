//! The public compatibility suite of tair-opensource/resp-compatibility. It is read from `../shared/data/cts.json`, beside the checkout.

use sealkv_resp::{Reply, split_inline};
use serde_json::Value;

use crate::host::{Host, replies, request, text};

fn to_json(reply: &Reply) -> Value {
    match reply {
        Reply::Simple(bytes) | Reply::Bulk(bytes) => text(bytes).into(),
        Reply::Integer(number) => (*number).into(),
        Reply::Null => Value::Null,
        Reply::Array(elements) => elements.iter().map(to_json).collect(),
        other => format!("{other:?}").into(),
    }
}

fn sorted(value: &Value) -> Value {
    let Value::Array(elements) = value else { return value.clone() };
    let mut elements: Vec<_> = elements.iter().map(sorted).collect();
    elements.sort_by_key(Value::to_string);
    elements.into()
}

/// A binary line has escapes outside quotes too, and each of its words is then read as quoted.
fn words(line: &str, is_binary: bool) -> Vec<Vec<u8>> {
    let quoted = line.split(' ').map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" ");
    split_inline(if is_binary && !line.contains('"') { &quoted } else { line }.as_bytes()).unwrap()
}

#[test]
fn every_standalone_case_up_to_7_2_passes() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/cts.json");
    let Ok(file) = std::fs::read(path) else {
        return crate::skip("../shared/data/cts.json is absent");
    };
    let mut host = Host::default();
    let mut passed = 0;
    for case in serde_json::from_slice::<Vec<Value>>(&file).unwrap() {
        let since: Vec<u32> =
            case["since"].as_str().unwrap().split('.').map(|part| part.parse().unwrap()).collect();
        let lines = case["command"].as_array().unwrap().iter().map(|line| line.as_str().unwrap());
        let excluded =
            case["skipped"] == true || case["tags"] == "cluster" || since > vec![7, 2, 99];
        if excluded {
            continue;
        }
        let client = host.connect();
        host.ask(client, "FLUSHALL");
        for (line, expected) in lines.zip(case["result"].as_array().unwrap()) {
            let mut reply =
                host.exchange(client, request(&words(line, case["command_binary"] == true)));
            if reply.is_empty() {
                host.advance(100);
                reply = host.exchange(client, "");
            }
            let order = if case["sort_result"] == true { sorted } else { Value::clone };
            assert_eq!(order(&to_json(&replies(&reply)[0])), order(expected), "{line}");
        }
        host.ask(client, "QUIT");
        passed += 1;
    }
    assert_eq!(passed, 352);
}
