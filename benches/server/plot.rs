//! Median latency against cluster size, on logarithmic axes.

const COLOURS: [&str; 4] = ["#b3261e", "#8a5a00", "#0b57d0", "#555"];

pub fn svg(sizes: [usize; 3], lines: &[(&str, [f64; 3])]) -> String {
    let x = |nodes: usize| 80.0 + 220.0 * (nodes as f64 / sizes[0] as f64).log10();
    let y = |micros: f64| 380.0 - 70.0 * (micros.log10() - 1.0);
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 430" font-family="sans-serif" font-size="13">"#
            .to_owned(),
        r#"<rect width="720" height="430" fill="white"/><text x="20" y="18">Median latency over HTTPS</text>"#
            .to_owned(),
    ];
    for (power, label) in (1..).zip(["10 µs", "100 µs", "1 ms", "10 ms", "100 ms", "1 s"]) {
        let at = y(10_f64.powi(power));
        parts.push(format!(
            r##"<path d="M70 {at}H465" stroke="#ddd"/><text x="64" y="{}" text-anchor="end">{label}</text>"##,
            at + 4.0
        ));
    }
    parts.extend(
        sizes.map(|nodes| format!(r#"<text x="{:.0}" y="405" text-anchor="middle">{nodes} nodes</text>"#, x(nodes))),
    );
    let mut label_at = 0.0_f64;
    for ((name, medians), colour) in lines.iter().zip(COLOURS) {
        let points = [0, 1, 2].map(|index| format!("{:.1},{:.1}", x(sizes[index]), y(medians[index]))).join(" ");
        label_at = (label_at + 15.0).max(y(medians[2]) + 4.0);
        parts.push(format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#));
        parts.push(format!(r#"<text x="472" y="{label_at:.0}" fill="{colour}">{name}</text>"#));
    }
    parts.join("\n") + "\n</svg>\n"
}
