//! Lists within a sentence.

/// "a, b and 3 more".
pub fn some_of(names: impl Iterator<Item = String>, most: usize) -> String {
    let mut names: Vec<_> = names.collect();
    if names.len() > most {
        let rest = names.split_off(most);
        names.push(format!("{} more", rest.len()));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
}
