//! Aligned columns.

use crate::model::text::printable;

/// The first row is the heading. An empty cell shows as `-`.
pub fn render(rows: &[Vec<String>]) -> String {
    let cell =
        |text: &String| if text.is_empty() { "-".to_owned() } else { printable(text).into_owned() };
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(cell).collect()).collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|text| text.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(text, width)| text.clone() + &" ".repeat(width + 2 - text.chars().count()));
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
