//! Rows of text in aligned columns.

use comfy_table::{Table, presets};

use crate::findings::finding::printable;

/// Each line is indented by two spaces. A row of one cell is a remark, and widens no column.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.iter().filter(|row| row.len() > 1).map(|row| row.iter().map(|cell| printable(cell))));
    let mut aligned = table.lines();
    let line = |row: &Vec<String>| match &row[..] {
        [remark] => format!("  {remark}\n"),
        _ => format!(" {}\n", aligned.next().unwrap_or_default().trim_end()),
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_one_line_of_text_and_a_remark_widens_nothing() {
        let rows = [&["", "pods"][..], &["a\n\x1b", "1"], &["and 30 more nodes"], &["区域", "2"]];
        let rows = rows.map(|row| row.iter().map(ToString::to_string).collect());
        assert_eq!(table(&rows), "             pods\n  a\\n\\u{1b}  1\n  and 30 more nodes\n  区域       2\n");
    }
}
