//! A damaged file gives rows or an error that names it. It never takes the process down.

use object_store::ObjectStoreExt;

use crate::warehouse::{COLUMNS, Table, rows_of};

async fn one_file(stored_as: &str, codec: &str) -> (Table, String, Vec<u8>) {
    let table = Table::new(stored_as, &[("compression", codec)], COLUMNS);
    table.insert(&rows_of(40)).await;
    let path = table.files().await.remove(0).location;
    let bytes = table.store.get(&path).await.unwrap().bytes().await.unwrap();
    (table, path.to_string(), bytes.to_vec())
}

#[tokio::test]
async fn a_cut_file_is_named() {
    let cases = [
        ("parquet", "none"),
        ("orc", "none"),
        ("avro", "none"),
        ("sequencefile", "none"),
        ("textfile", "gzip"),
    ];
    for (stored_as, codec) in cases {
        let (table, path, bytes) = one_file(stored_as, codec).await;
        for length in [1, 3, bytes.len() / 2, bytes.len() - 1] {
            table.put(&path, &bytes[..length]).await;
            let error = table.query("select * from t").await.expect_err(stored_as).to_string();
            assert!(error.contains("[FAILED_READ_FILE]") && error.contains(&path), "{error}");
        }
    }
}

#[tokio::test]
async fn changed_bytes_give_rows_or_a_named_error() {
    for stored_as in ["parquet", "orc", "avro", "sequencefile"] {
        let (table, path, bytes) = one_file(stored_as, "none").await;
        for position in (0..bytes.len()).step_by(bytes.len() / 200) {
            let mut damaged = bytes.clone();
            damaged[position] ^= [0xff, 0x80, 0x01][position % 3];
            table.put(&path, damaged).await;
            if let Err(error) = table.query("select * from t").await {
                assert!(error.to_string().contains(&path), "{stored_as} at {position}: {error}");
            }
        }
    }
}
