//! Which Helm template each part of a rendered stream came from.

use std::sync::Arc;

use super::editing::sections;

/// The first line of each document, and its template.
pub struct Templates(Vec<(u64, Option<Arc<str>>)>);

impl Templates {
    /// Helm heads every document of a template, so one without a heading came from elsewhere. Only a file in `crds/`
    /// is printed whole, under one heading.
    pub fn of(stream: &[u8]) -> Self {
        let (text, ..) = encoding_rs::UTF_8.decode(stream);
        let mut current: Option<Arc<str>> = None;
        let starts = sections::split(&text).into_iter().map(|section| {
            let continued = current.take().filter(|path| !path.contains("/templates/"));
            current = heading(section.text).map(Arc::from).or(continued);
            (section.lines.start, current.clone())
        });
        Self(starts.collect())
    }

    pub fn at(&self, line: u64) -> Option<Arc<str>> {
        self.0[..self.0.partition_point(|(start, _)| *start <= line)].last()?.1.clone()
    }
}

/// Only above the content, where it cannot be part of a string.
fn heading(document: &str) -> Option<&str> {
    let lines = document.split(['\r', '\n']).map(str::trim_end);
    let mut comments = lines.take_while(|line| line.is_empty() || *line == "---" || line.starts_with('#'));
    comments.find_map(|line| line.strip_prefix("# Source: ").filter(|path| is_in_a_chart(path)))
}

/// People write `# Source:` too, above what they copied.
fn is_in_a_chart(path: &str) -> bool {
    (path.contains("/templates/") || path.contains("/crds/")) && !path.starts_with('/') && !path.contains("://")
}
