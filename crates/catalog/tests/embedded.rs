//! The embedded catalog on SQLite. The end-to-end tests run the same statements on PostgreSQL.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use skep_catalog::*;
use sqlx::{Connection, Executor};
use tempfile::TempDir;

fn url(directory: &TempDir) -> String {
    format!("sqlite:{}/what? 100% #1.db", directory.path().display())
}

async fn open_in(directory: &TempDir) -> Metadata {
    open(&url(directory), "file:/warehouse/").await.unwrap()
}

fn table(name: &str, keys: &[(&str, &str)]) -> Table {
    Table {
        id: TableId::new("default", name),
        storage: StorageDescriptor {
            columns: vec![Column::new("a", "int"), Column::new("b", "string")],
            location: format!("file:/warehouse/{name}"),
            ..Default::default()
        },
        partition_keys: keys.iter().map(|(name, data_type)| Column::new(*name, *data_type)).collect(),
        statistics: Statistics::empty(),
        ..Default::default()
    }
}

fn create(table: &Table) -> Change {
    Change::CreateTable(Box::new(table.clone()))
}

fn add(table: &Table, partitions: impl IntoIterator<Item = Vec<String>>) -> Change {
    let partitions = partitions.into_iter().map(|values| {
        let location = format!("{}/{}", table.storage.location, table.partition_name(&values));
        table.new_partition(values, location)
    });
    Change::AddPartitions { table: table.id.clone(), partitions: partitions.collect(), if_not_exists: false }
}

fn grant(object: Securable) -> PolicyChange {
    let (principal, grantor) = (Principal::User("bob".into()), "alice".into());
    PolicyChange::Grant(Grant {
        object,
        principal,
        action: Action::Select,
        grant_option: false,
        grantor,
        granted: 0,
    })
}

#[tokio::test]
async fn coordinators_that_start_together_share_one_catalog() {
    let directory = TempDir::new().unwrap();
    let (first, second) = tokio::join!(open_in(&directory), open_in(&directory));
    let pets = table("pets", &[]);
    assert_eq!(second.catalog.table(&pets.id).await.unwrap(), None);
    first.catalog.apply(&[create(&pets)]).await.unwrap();
    assert_eq!(second.catalog.table(&pets.id).await.unwrap().unwrap().storage, pets.storage);
    assert_eq!(second.catalog.database("default").await.unwrap().unwrap().location, "file:/warehouse");

    let rows = Statistics { rows: Some(1), ..Default::default() };
    let append = [Change::AddStatistics { table: pets.id.clone(), partition: None, statistics: rows }];
    for _ in 0..10 {
        tokio::try_join!(first.catalog.apply(&append), second.catalog.apply(&append)).unwrap();
    }
    let statistics = first.catalog.table(&pets.id).await.unwrap().unwrap().statistics;
    assert_eq!((statistics.rows, statistics.bytes), (Some(20), None));
}

#[tokio::test]
async fn a_catalog_from_a_newer_skep_is_refused() {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite:{}/catalog.db", directory.path().display());
    open(&url, "file:/warehouse").await.unwrap();
    let insert = "INSERT INTO skep_migrations (version, description, success, checksum, execution_time) \
                  VALUES (999, 'later', TRUE, x'00', 0)";
    sqlx::AnyConnection::connect(&url).await.unwrap().execute(insert).await.unwrap();
    assert!(matches!(open(&url, "file:/warehouse").await, Err(CatalogError::NewerSchema { found: 999, .. })));
}

#[tokio::test]
async fn changes_are_all_or_nothing() {
    let directory = TempDir::new().unwrap();
    let catalog = open_in(&directory).await.catalog;
    let daily = table("daily", &[("n", "int")]);
    for bad in [vec!["1", "1"], vec!["1", "x"]] {
        let changes = [create(&daily), add(&daily, bad.iter().map(|value| vec![value.to_string()]))];
        assert!(catalog.apply(&changes).await.is_err());
        assert_eq!(catalog.table_summaries("default").await.unwrap(), []);
    }
}

#[tokio::test]
async fn an_alter_from_a_stale_definition_fails() {
    let directory = TempDir::new().unwrap();
    let catalog = open_in(&directory).await.catalog;
    let id = TableId::new("default", "pets");
    catalog.apply(&[create(&table("pets", &[]))]).await.unwrap();
    let alter =
        [Change::AlterTable { id: id.clone(), table: catalog.table(&id).await.unwrap().unwrap().into() }];
    catalog.apply(&alter).await.unwrap();
    assert!(matches!(catalog.apply(&alter).await, Err(CatalogError::TableChanged(_))));
}

#[tokio::test]
async fn filters_keep_the_same_partitions_in_sql_as_in_memory() {
    use Comparison::*;
    use PartitionFilter::{And, Compare, In, IsNull, Or};

    let directory = TempDir::new().unwrap();
    let catalog = open_in(&directory).await.catalog;
    let wide =
        table("wide", &[("n", "int"), ("s", "string"), ("d", "date"), ("x", "double"), ("last", "int")]);
    let mut all = Vec::new();
    for n in ["-3", "9", "010", DEFAULT_PARTITION] {
        for s in ["a/b", "B", "渡", DEFAULT_PARTITION] {
            for (d, last) in
                [("1969-12-31", "1"), ("1970-1-2", "2"), ("1970-01-10", "3"), (DEFAULT_PARTITION, "4")]
            {
                all.push([n, s, d, "1.5", last].map(String::from).to_vec());
            }
        }
    }
    catalog.apply(&[create(&wide), add(&wide, all.clone())]).await.unwrap();

    let integer = |key, comparison, value| Compare { key, comparison, value: KeyValue::Integer(value) };
    let text =
        |key, comparison, value: &str| Compare { key, comparison, value: KeyValue::Text(value.into()) };
    for (filter, kept) in [
        (PartitionFilter::ALL, 64),
        (Or(vec![]), 0),
        (integer(0, Equal, 10), 16),
        (integer(0, Less, 10), 32),
        (integer(0, NotEqual, 9), 32),
        (text(1, Greater, "B"), 32),
        (Compare { key: 2, comparison: LessOrEqual, value: KeyValue::Date(1) }, 32),
        (integer(4, GreaterOrEqual, 4), 16),
        (IsNull { key: 1 }, 16),
        (In { key: 0, values: vec![] }, 0),
        (In { key: 0, values: [9, -3].map(KeyValue::Integer).to_vec() }, 32),
        (In { key: 0, values: (0..50_000).map(KeyValue::Integer).collect() }, 32),
        (And(vec![integer(0, Greater, 0), Or(vec![text(1, Equal, "a/b"), integer(4, Equal, 1)])]), 14),
        (text(0, Equal, "of another type"), 64),
        (integer(3, Equal, 7), 64),
    ] {
        let expected = all.iter().filter(|values| filter.keeps(&wide.partition_keys, values));
        let mut expected: Vec<_> = expected.map(|values| wide.partition_name(values)).collect();
        expected.sort();
        assert_eq!(expected.len(), kept, "{filter:?}");
        assert_eq!(catalog.partition_names(&wide, &filter).await.unwrap(), expected, "{filter:?}");
        let partitions = catalog.partitions(&wide, &filter).await.unwrap();
        assert_eq!(partitions, catalog.partitions_named(&wide, &expected).await.unwrap());
    }
}

#[tokio::test]
async fn tables_are_found_by_their_own_and_their_partitions_paths() {
    let directory = TempDir::new().unwrap();
    let catalog = open_in(&directory).await.catalog;
    let (pets, daily) = (table("pets", &[]), table("daily", &[("n", "int")]));
    let partitions = vec![daily.new_partition(vec!["1".into()], "file:/elsewhere/one".into())];
    let add = Change::AddPartitions { table: daily.id.clone(), partitions, if_not_exists: false };
    catalog.apply(&[create(&pets), create(&daily), add]).await.unwrap();
    for (location, expected) in [
        ("file:/warehouse", vec!["daily", "pets"]),
        ("file:/warehouse/pets/", vec!["pets"]),
        ("file:/warehouse/pets/part-0", vec!["pets"]),
        ("file:/warehouse/pet", vec![]),
        ("file:/warehouse/pets0", vec![]),
        ("file:/elsewhere", vec!["daily"]),
        ("file:/elsewhere/one/part-0", vec!["daily"]),
        ("file:/elsewhere/two", vec![]),
    ] {
        let found = catalog.tables_overlapping(location).await.unwrap();
        assert_eq!(found.iter().map(|id| &id.name).collect::<Vec<_>>(), expected, "{location}");
    }
}

#[tokio::test]
async fn grants_follow_a_rename_and_go_with_their_object() {
    let directory = TempDir::new().unwrap();
    let (first, second) = (open_in(&directory).await, open_in(&directory).await);
    let granted = async || {
        let policy = second.grants.policy().await.unwrap();
        policy.grants.values().flatten().map(|grant| grant.object.to_string()).collect::<Vec<_>>()
    };
    let id = TableId::new("default", "pets");
    first.catalog.apply(&[create(&table("pets", &[]))]).await.unwrap();
    assert!(granted().await.is_empty());
    first
        .grants
        .amend(&["a", "b"].map(|name| grant(Securable::Column(id.clone(), name.into()))))
        .await
        .unwrap();

    let mut renamed = first.catalog.table(&id).await.unwrap().unwrap();
    renamed.id.name = "animals".into();
    renamed.storage.columns.pop();
    first.catalog.apply(&[Change::AlterTable { id, table: Box::new(renamed.clone()) }]).await.unwrap();
    assert_eq!(granted().await, ["column default.animals.a"]);

    first.catalog.apply(&[Change::DropTable(renamed.id.clone())]).await.unwrap();
    assert!(granted().await.is_empty());
    assert!(first.grants.amend(&[grant(Securable::Table(renamed.id))]).await.is_err());
}

#[tokio::test]
async fn a_temporary_table_hides_a_shared_one_in_its_session_only() {
    let directory = TempDir::new().unwrap();
    let shared = open_in(&directory).await.catalog;
    let session = SessionCatalog::new(Arc::clone(&shared));
    let pets = table("pets", &[]);
    session.apply(&[create(&pets), create(&Table { temporary: true, ..pets.clone() })]).await.unwrap();
    assert!(session.table(&pets.id).await.unwrap().unwrap().temporary);
    assert!(!shared.table(&pets.id).await.unwrap().unwrap().temporary);
    assert_eq!(session.table_summaries("default").await.unwrap().len(), 1);

    session.apply(&[Change::DropTable(pets.id.clone())]).await.unwrap();
    assert!(!session.table(&pets.id).await.unwrap().unwrap().temporary);
}
