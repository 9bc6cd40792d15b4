//! However a file is cut into byte ranges, each row is read once.

use crate::warehouse::{COLUMNS, STORED_AS, Table, lines, rows_of};

async fn assert_rows_at_every_size(table: &Table, expected: &[&str]) {
    for bytes in 1..=table.files().await[0].size as usize {
        assert_eq!(lines(&table.read_in_ranges(bytes).await), expected, "ranges of {bytes} bytes");
    }
}

#[tokio::test]
async fn lines_with_every_kind_of_end() {
    let table = Table::new("textfile", &[], "line:string");
    table.put("a", "\u{feff}one\r\ntwo\rthree\n\n\r\n\rlong last line").await;
    assert_rows_at_every_size(&table, &["one", "two", "three", "", "", "", "long last line"]).await;
}

#[tokio::test]
async fn header_lines_are_skipped_once() {
    let rows: Vec<_> = (1..=20).map(|row| row.to_string()).collect();
    for (count, header) in [("1", "a long header\r\n"), ("1", "\n"), ("3", "title\n\nnames\n")] {
        let table = Table::new("textfile", &[("skip.header.line.count", count)], "line:string");
        table.put("a", format!("{header}{}\n", rows.join("\n"))).await;
        assert_rows_at_every_size(&table, &rows.iter().map(String::as_str).collect::<Vec<_>>()).await;
    }
}

#[tokio::test]
async fn footer_lines_are_skipped_once() {
    let properties = [("skip.header.line.count", "1"), ("skip.footer.line.count", "2")];
    let table = Table::new("textfile", &properties, "line:string");
    table.put("a", "head\n1\n2\n3\nfoot\nfoot").await;
    assert_rows_at_every_size(&table, &["1", "2", "3"]).await;

    table.put("a", "head\nfoot\n").await;
    assert_rows_at_every_size(&table, &[]).await;

    table.put("a", format!("head\n{}foot\nfoot\n", "row\n".repeat(100_000))).await;
    assert_eq!(
        lines(&table.query("select count(*), max(line), min(line) from t").await.unwrap()),
        ["100000|row|row"]
    );
}

#[tokio::test]
async fn every_format_and_codec_gives_each_row_once() {
    let small_pieces = [("orc.stripe.size", "1"), ("parquet.block.size", "1")];
    let mut cases: Vec<_> = STORED_AS.iter().map(|stored_as| (*stored_as, "none")).collect();
    cases.extend([
        ("textfile", "gzip"),
        ("textfile", "snappy"),
        ("sequencefile", "lz4"),
        ("orc", "zstd"),
        ("avro", "snappy"),
    ]);
    let mut expected = None;
    for (stored_as, codec) in cases {
        let table =
            Table::new(stored_as, &[small_pieces[0], small_pieces[1], ("compression", codec)], COLUMNS);
        let size = table.insert(&format!("{} order by v", rows_of(21_000))).await[0].bytes as usize;
        for pieces in [1, 23] {
            let rows = table.read_in_ranges(size / pieces + 1).await;
            assert_eq!(rows.num_rows(), 21_000, "{stored_as} {codec} in {pieces} pieces");
            assert!(rows == *expected.get_or_insert(rows.clone()), "{stored_as} {codec} in {pieces} pieces");
        }
    }
}
