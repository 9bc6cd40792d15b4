//! Statistics, chiefly ORC's: what they let a scan skip, and that the rest is read rightly after a skip.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_plan::displayable;

use crate::warehouse::{COLUMNS, Table, lines, rows_of};

/// The rows of a query, and the sum of one of its metrics.
async fn measured(table: &Table, query: &str, metric: &str) -> (Vec<String>, usize) {
    let plan = table.plan(query).await.unwrap();
    let rows = lines(&table.run(plan.clone()).await.unwrap());
    let mut sum = 0;
    plan.apply(|node| {
        sum += node
            .metrics()
            .and_then(|metrics| metrics.sum_by_name(metric))
            .map_or(0, |value| value.as_usize());
        Ok(TreeNodeRecursion::Continue)
    })
    .unwrap();
    (rows, sum)
}

#[tokio::test]
async fn groups_are_skipped_with_every_codec() {
    let query = "select * from t where id in (10007, 10008, 39999, 40000, 44999) order by id";
    let source = format!("{} order by v", rows_of(45_000));
    let text = Table::new("textfile", &[], COLUMNS);
    text.insert(&source).await;
    let expected = lines(&text.query(query).await.unwrap());
    for codec in ["none", "zlib", "snappy", "lzo", "lz4", "zstd"] {
        let table = Table::new("orc", &[("orc.compress", codec)], COLUMNS);
        table.insert(&source).await;
        assert_eq!(measured(&table, query, "row_groups_skipped").await, (expected.clone(), 2), "{codec}");
    }
}

#[tokio::test]
async fn stripes_are_skipped_by_every_type() {
    let table = Table::new(
        "orc",
        &[("orc.stripe.size", "1")],
        "n:int,x:double,m:decimal(9,2),s:string,d:date,ts:timestamp",
    );
    let values = "v n, v x, v m, lpad(cast(v as varchar), 5, '0') s, cast(cast(v as int) as date) d, to_timestamp_seconds(v) ts";
    table.insert(&format!("select {values} from range(30000) t(v) order by v")).await;
    let filters = [
        "n = 15000",
        "x = 15000",
        "m = 15000",
        "s = '15000'",
        "d = '2011-01-26'",
        "ts = '1970-01-01 04:10:00'",
    ];
    for filter in filters {
        let query = format!("select n from t where {filter}");
        assert_eq!(
            measured(&table, &query, "stripes_skipped").await,
            (vec!["15000".to_owned()], 2),
            "{filter}"
        );
    }
}

#[tokio::test]
async fn a_nan_is_never_ruled_out() {
    for stored_as in ["orc", "parquet"] {
        let table = Table::new(stored_as, &[], "x:double");
        table.insert("values (1.0), (cast('NaN' as double))").await;
        assert_eq!(lines(&table.query("select x from t where x > 5").await.unwrap()), ["NaN"]);
        assert_eq!(lines(&table.query("select max(x) from t").await.unwrap()), ["NaN"]);
    }
}

#[tokio::test]
async fn footers_answer_counts_and_extremes() {
    for stored_as in ["orc", "parquet"] {
        let table = Table::new(stored_as, &[], COLUMNS);
        table.insert(&rows_of(1000)).await;
        let plan = table.plan("select count(*), count(small), max(id), min(amount) from t").await.unwrap();
        assert!(
            !displayable(plan.as_ref()).indent(false).to_string().contains("DataSourceExec"),
            "{stored_as}"
        );
        assert_eq!(lines(&table.run(plan).await.unwrap()), ["1000|990|999|0.00"]);
    }
}
