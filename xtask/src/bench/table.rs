//! Prints results as Markdown tables.

/// The first row holds the headings.
pub fn print_table(rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    for (position, row) in rows.iter().enumerate() {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!(" {cell:0$} |", width(column)));
        println!("|{}", cells.collect::<String>());
        if position == 0 {
            println!(
                "|{}",
                (0..row.len())
                    .map(|column| "-".repeat(width(column) + 2) + "|")
                    .collect::<String>()
            );
        }
    }
}

pub fn row<T>(title: &str, columns: &[T], cell: impl Fn(&T) -> String) -> Vec<String> {
    [title.to_owned()].into_iter().chain(columns.iter().map(cell)).collect()
}
