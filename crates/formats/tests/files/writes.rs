//! How many files a write makes, and what it calls them.

use datafusion::prelude::col;
use skep_formats::{Buckets, WriteOptions, WriteSpec};

use crate::warehouse::{STORED_AS, Table, lines};

#[tokio::test]
async fn small_outputs_of_many_tasks_share_one_file() {
    let table = Table::new("parquet", &[], "k:bigint,n:bigint");
    let files = table.insert("select v % 50, count(*) from range(100000) t(v) group by v % 50").await;
    assert_eq!(files.len(), 1);
    assert_eq!((files[0].rows, files[0].bytes), (50, table.files().await[0].size));
}

#[tokio::test]
async fn no_rows_make_no_file() {
    for stored_as in STORED_AS {
        let table = Table::new(stored_as, &[], "n:bigint");
        assert_eq!(table.insert("select v from range(10) t(v) where v > 10").await, []);
        assert_eq!(table.files().await, []);
    }
}

#[tokio::test]
async fn files_roll_at_the_target_size_and_keep_the_order() {
    let table = Table::new("textfile", &[], "n:bigint");
    let options = WriteOptions { target_file_bytes: 100_000, ..Default::default() };
    let spec = WriteSpec { options, ..table.write_spec() };
    let files = table.write("select v from range(60000) t(v) order by v desc", spec).await.unwrap();
    assert!(files.len() > 1 && files.iter().all(|file| file.bytes < 200_000), "{files:?}");
    let expected: Vec<_> = (0..60_000).rev().map(|number| number.to_string()).collect();
    assert!(lines(&table.read_in_ranges(1 << 20).await) == expected);
}

#[tokio::test]
async fn an_order_by_a_column_that_is_not_written_holds() {
    let table = Table::new("textfile", &[], "n:bigint");
    table
        .insert("select k from (select v % 5 k, max(v) m from range(100000) t(v) group by 1) order by m desc")
        .await;
    assert_eq!(lines(&table.read_in_ranges(100).await), ["4", "3", "2", "1", "0"]);
}

#[tokio::test]
async fn each_partition_and_bucket_gets_one_sorted_file() {
    let table = Table::new("orc", &[], "n:bigint");
    let buckets = Buckets { count: 2, hash: col("v"), sort: vec![col("v").sort(false, false)] };
    let spec =
        WriteSpec { partition_columns: vec!["p".to_owned()], buckets: Some(buckets), ..table.write_spec() };
    let files =
        table.write("select v, case when v < 4 then 'a/b' end from range(30000) t(v)", spec).await.unwrap();

    let mut found: Vec<_> = files.iter().map(|file| (file.path.as_str(), file.rows)).collect();
    found.sort_unstable();
    let expected = [
        ("p=__HIVE_DEFAULT_PARTITION__/000000_0", 14_998),
        ("p=__HIVE_DEFAULT_PARTITION__/000001_0", 14_998),
        ("p=a%2Fb/000000_0", 2),
        ("p=a%2Fb/000001_0", 2),
    ];
    assert_eq!(found, expected);
    assert_eq!(lines(&table.read_in_ranges(1 << 20).await)[29_996..], ["2", "0", "3", "1"]);
}

#[tokio::test]
async fn a_value_that_splits_its_row_is_written_only_on_request() {
    let table = Table::new("textfile", &[("field.delim", ",")], "a:string,b:string");
    let error = table.write("values ('x,y', 'z')", table.write_spec()).await.unwrap_err().to_string();
    assert!(error.contains("column a contains the delimiter ','"), "{error}");

    let options = WriteOptions { allow_split_rows: true, ..Default::default() };
    table.write("values ('x,y', 'z')", WriteSpec { options, ..table.write_spec() }).await.unwrap();
    assert_eq!(lines(&table.query("select * from t").await.unwrap()), ["x|y"]);
}
