//! A label selector as kubectl takes it.

use crate::cluster::fields::labels::Operator;
use crate::cluster::{Nodes, Requirement, Selector, Text};
use crate::findings::nearest::{closest, node_label_key};

pub fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut depth = 0;
    let is_a_separator = |character: char| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    };
    let parts = text.split(is_a_separator);
    let expected = |part: &str| {
        format!("`{}` is not KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) or KEY notin (A,B)", part.trim())
    };
    parts.map(|part| requirement(part.trim()).ok_or_else(|| expected(part))).collect()
}

/// For a selector that matches no node: the label that it most likely means.
pub fn nearest_match(nodes: &Nodes, selector: &Selector) -> Option<Text> {
    selector.requirements().iter().find_map(|demand| match nodes.topology(&demand.key) {
        None => node_label_key(nodes, &demand.key),
        Some(_) => {
            Some(format!("{}={}", demand.key, nearest_value(nodes, &demand.key, demand.values.first()?)?).into())
        }
    })
}

pub fn nearest_value<'n>(nodes: &'n Nodes, key: &str, typed: &str) -> Option<&'n str> {
    closest(typed, nodes.topology(key)?.domains().map(|(_, domain)| domain.value.as_str()))
}

fn word(text: &str) -> Option<Text> {
    let text = text.trim();
    text.chars().all(|character| character.is_ascii_alphanumeric() || "-_./".contains(character)).then(|| text.into())
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, operator, values) =
        if let Some((head, list)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
            let (key, operator) = head.trim_end().rsplit_once(' ')?;
            let operator =
                [("in", Operator::In), ("notin", Operator::NotIn)].into_iter().find(|(name, _)| *name == operator)?.1;
            (key, operator, list.split(',').collect())
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Operator::In, vec![value])
        } else {
            text.strip_prefix('!')
                .map_or((text, Operator::Exists, Vec::new()), |key| (key, Operator::DoesNotExist, Vec::new()))
        };
    Some(Requirement {
        key: word(key).filter(|key| !key.is_empty())?,
        operator,
        values: values.into_iter().map(word).collect::<Option<_>>()?,
    })
}

#[cfg(test)]
mod tests {
    use super::selector;

    #[test]
    fn it_reads_what_kubectl_does() {
        for (written, read) in [
            ("", "{}"),
            ("a = b", "a=b"),
            ("a==b,!c", "a=b,!c"),
            ("a in (b, c), d", "a In (b,c),d"),
            ("a!=b", "a NotIn (b)"),
        ] {
            assert_eq!(selector(written).unwrap().to_string(), read);
        }
        for written in ["=b", "a: b", "a,,b", "a in b", "a of (b)", "a in (b"] {
            assert!(selector(written).is_err(), "{written}");
        }
    }
}
