//! What the server's Events and policy reports say.

use std::fmt::Display;

use crate::findings::finding::{printable, printable_within};
use crate::findings::{Code, Finding};

pub fn internal_error(workload: &impl Display) -> Finding {
    Finding::new(Code::NotJudged, format!("{workload} was not judged, because of an internal error."))
}

pub fn recovered(workload: &impl Display, from: &[Code]) -> String {
    let codes: Vec<_> = from.iter().map(|code| code.name()).collect();
    format!("{workload} is sound now, and no longer has {}.", codes.join(" or "))
}

/// On one line of at most `longest` bytes, with as many whole fixes as there is room for.
pub fn with_fixes(finding: &Finding, longest: usize) -> String {
    let code = format!(" [{}]", finding.code.name());
    let room = longest - code.len();
    let mut text = printable_within(&finding.message, room);
    for (index, fix) in finding.fixes.iter().enumerate() {
        let sentence = printable(&format!(" {}: {fix}.", if index == 0 { "Fix" } else { "Or" }));
        if text.len() + sentence.len() > room {
            break;
        }
        text.push_str(&sentence);
    }
    text + &code
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::finding::Fix;

    #[test]
    fn a_long_text_keeps_its_code_and_loses_whole_fixes() {
        let fixes = ["add 1 node".into(), "x".repeat(100)].map(Fix::elsewhere).into();
        let finding = Finding { fixes, ..Finding::new(Code::NoNodeFits, "No\nroom.".into()) };
        assert_eq!(with_fixes(&finding, 60), r"No\nroom. Fix: add 1 node. [no-node-fits]");
        let long = with_fixes(&Finding { message: "é".repeat(900), ..finding }, 1024);
        assert!(long.len() <= 1024 && long.ends_with("é... [no-node-fits]"), "{long}");
    }
}
