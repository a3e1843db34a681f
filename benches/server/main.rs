//! `just bench [PART]...`: drives the release binary, and prints Markdown.

#[path = "../../tests/support/mod.rs"]
mod support;

mod audit;
mod busy;
mod client;
mod confirm;
mod feed;
mod keep;
mod landing;
mod latency;
mod load;
mod memory;
mod plot;
mod real;
mod scale;
mod size;
mod tenant;
mod watch;
mod why;

/// A ratio, in bold where it misses its target.
fn mark(ratio: f64, most: f64) -> String {
    if ratio <= most { format!("{ratio:.1}") } else { format!("**{ratio:.1}**") }
}

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in [
        ("busy", busy::run as fn()),
        ("latency", latency::run),
        ("memory", memory::run),
        ("tenant", tenant::run),
        ("landing", landing::run),
        ("audit", audit::run),
        ("scale", scale::run),
        ("why", why::run),
        ("size", size::run),
        ("watch", watch::run),
        ("keep", keep::run),
        ("real", real::run),
        ("confirm", confirm::run),
    ] {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            run();
        }
    }
}
