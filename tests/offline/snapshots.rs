//! Files that are larger than what the readers hold at a time, in each format.

use serde_json::{Value, json};

use crate::run;
use crate::support::busy::Busy;
use crate::support::control_plane::Output;
use crate::support::objects::*;

/// What `snapshot` keeps of this file.
fn reread(text: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    run(&format!("snapshot --snapshot {}", file.path().display()), b"")
}

fn kept(text: &str) -> String {
    reread(text).succeeded().stdout
}

#[track_caller]
fn assert_refused(text: &str, cause: &str) {
    let output = reread(text);
    assert!(output.code == Some(2) && output.stderr.contains(cause), "{cause}: {}", output.stderr);
}

fn dump(items: &str) -> String {
    format!("apiVersion: v1\nitems:\n{items}kind: List\n")
}

/// With its kind first, unlike what kubectl prints.
fn by_hand(items: &str) -> String {
    format!("kind: List\napiVersion: v1\nitems:\n{items}")
}

fn yaml(objects: &[Value]) -> String {
    serde_saphyr::to_string(&objects).unwrap()
}

fn many_objects() -> Vec<Value> {
    let objects: Vec<_> = Busy { nodes: 100 }.objects().step_by(20).collect();
    assert!(list(&objects).to_string().len() > 1 << 20);
    objects
}

fn node_item(name: &str, more: &str) -> String {
    format!("- apiVersion: v1\n  kind: Node\n  metadata:\n    name: {name}\n{more}")
}

#[test]
fn every_format_gives_the_same_objects() {
    let objects = many_objects();
    let expected = kept(&list(&objects).to_string());
    assert!(expected.lines().count() > objects.len());
    let (first, second) = objects.split_at(objects.len() / 2);
    for (format, text) in [
        ("indented JSON", serde_json::to_string_pretty(&list(&objects)).unwrap()),
        ("two JSON lists", format!("{}\n{}", list(first), list(second))),
        ("JSON documents in a YAML stream", objects.iter().map(|it| format!("{it}\n---\n")).collect()),
        ("JSON with a byte-order mark", format!("\u{feff}{}", list(&objects))),
        ("a dump", dump(&yaml(&objects))),
        ("two dumps", format!("{}---\n{}", dump(&yaml(first)), dump(&yaml(second)))),
        ("a list by hand", by_hand(&yaml(&objects))),
    ] {
        assert!(kept(&text) == expected, "{format}");
    }
}

#[test]
fn a_fault_far_into_a_file_is_told_with_its_line() {
    let objects = many_objects();
    let (json, items) = (serde_json::to_string_pretty(&list(&objects)).unwrap(), yaml(&objects));
    assert_refused(&json[..json.len() - 5000], "cut short");
    assert_refused(&format!("apiVersion: v1\nitems:\n{items}"), "cut short");

    let (before, after) = json.rsplit_once("\"name\":").unwrap();
    assert_refused(&format!("{before}name:{after}"), &format!("line {}", before.lines().count()));
    let sound = items + &node_item("a", "");
    let broken = format!("{sound}    uid: a: b\n{}", node_item("b", ""));
    assert_refused(&dump(&broken), &format!("line {}", sound.lines().count() + 3));
}

#[test]
fn a_null_field_is_an_absent_one() {
    let mut objects = nodes(3, 0);
    objects[0]["spec"] = json!({"taints": null, "unschedulable": null});
    objects[1]["metadata"]["labels"]["pool"] = Value::Null;
    let audited = crate::run_on(&objects, "audit").succeeded();
    assert!(!audited.stderr.contains("skipped"), "{}", audited.stderr);
}

#[test]
fn an_edited_dump_may_share_values_and_hold_dashes_in_text() {
    let labels = |text: &str| format!("    labels: {text}\n");
    let items = [
        node_item("a", ""),
        node_item("b", &labels("&shared {pool: blue}")),
        node_item("c", "    annotations:\n      note: |\n        - no item\n# - none either\n"),
        node_item("d", &labels("*shared")),
        node_item("e", &labels("{<<: *shared, disk: ssd}")),
    ];
    let kept: Value = serde_json::from_str(&kept(&dump(&items.concat()))).unwrap();
    let labels: Vec<_> = (1..5).map(|index| kept["items"][index]["metadata"]["labels"].clone()).collect();
    let blue = json!({"pool": "blue"});
    assert_eq!(labels, [blue.clone(), Value::Null, blue, json!({"pool": "blue", "disk": "ssd"})]);
}
