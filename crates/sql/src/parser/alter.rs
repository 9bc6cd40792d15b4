//! ALTER DATABASE, TABLE and VIEW, and COMMENT ON.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::clauses::{
    buckets, column, column_name, database_name, file_format, list, partition, partition_value, properties,
    properties_after, property_key, separated, table_name,
};
use super::grant::principal;
use super::{refusals, view_definition};
use crate::ast::*;
use crate::error::{Result, SqlError};
use crate::tokens::Reader;

pub(super) fn alter(parser: &mut Parser, text: &str) -> Result<Ddl> {
    if parser.accept("database|schema|namespace") {
        return Ok(Ddl::AlterDatabase(AlterDatabase {
            name: database_name(parser)?,
            change: database_change(parser)?,
        }));
    }
    if parser.accept("view") {
        return Ok(Ddl::AlterView(AlterView {
            name: table_name(parser)?,
            change: view_change(parser, text)?,
        }));
    }
    parser.require("table|view|database")?;
    let name = table_name(parser)?;
    if parser.accept("recover partitions") {
        return Ok(Ddl::Repair(Repair { table: name, add: true, drop: false }));
    }
    let location = parser.location();
    let partition = partition(parser)?;
    refusals::clause(parser)?;
    let change = table_change(parser, !partition.is_empty())?;
    if !partition.is_empty() && !applies_to_partition(&change) {
        return Err(SqlError::syntax("this change is made to a whole table; leave out PARTITION", location));
    }
    Ok(Ddl::AlterTable(AlterTable { name, partition, change }))
}

/// `COMMENT ON TABLE | DATABASE name IS 'text' | NULL`
pub(super) fn comment(parser: &mut Parser) -> Result<Ddl> {
    let text = |parser: &mut Parser| -> Result<Option<String>> {
        parser.require("is")?;
        Ok(if parser.accept("null") { None } else { Some(parser.string()?) })
    };
    if parser.accept("on database|schema|namespace") {
        let name = database_name(parser)?;
        return Ok(Ddl::AlterDatabase(AlterDatabase {
            name,
            change: DatabaseChange::SetComment(text(parser)?),
        }));
    }
    parser.require("on table")?;
    let name = table_name(parser)?;
    let key = "comment".to_owned();
    let change = match text(parser)? {
        Some(text) => TableChange::SetProperties(vec![(key, text)]),
        None => TableChange::UnsetProperties { keys: vec![key], if_exists: true },
    };
    Ok(Ddl::AlterTable(AlterTable { name, partition: PartitionSpec::new(), change }))
}

fn database_change(parser: &mut Parser) -> Result<DatabaseChange> {
    Ok(if parser.accept("set dbproperties|properties") {
        DatabaseChange::SetProperties(properties(parser)?)
    } else if parser.accept("unset dbproperties|properties") {
        DatabaseChange::UnsetProperties(list(parser, property_key)?)
    } else if parser.accept("set location") {
        DatabaseChange::SetLocation(parser.string()?)
    } else if parser.accept("set owner") {
        DatabaseChange::SetOwner(principal(parser)?)
    } else {
        parser.unexpected("SET DBPROPERTIES, SET LOCATION or SET OWNER")?
    })
}

fn view_change(parser: &mut Parser, text: &str) -> Result<ViewChange> {
    Ok(if parser.accept("rename to") {
        ViewChange::Rename(table_name(parser)?)
    } else if parser.accept("set tblproperties") {
        ViewChange::SetProperties(properties(parser)?)
    } else if parser.accept("unset tblproperties") {
        ViewChange::UnsetProperties {
            if_exists: parser.accept("if exists"),
            keys: list(parser, property_key)?,
        }
    } else if parser.accept("set owner") {
        ViewChange::SetOwner(principal(parser)?)
    } else {
        parser.accept("as");
        ViewChange::Redefine(view_definition(parser, text)?)
    })
}

fn applies_to_partition(change: &TableChange) -> bool {
    use TableChange::*;
    matches!(change, AddColumns { .. } | ReplaceColumns { .. } | ChangeColumn(_) | RenamePartition(_))
        || matches!(change, SetSerde { .. } | UnsetSerdeProperties(_) | SetLocation(_) | SetFileFormat { .. })
}

fn table_change(parser: &mut Parser, of_partition: bool) -> Result<TableChange> {
    Ok(if parser.accept("rename to") {
        match of_partition {
            true => TableChange::RenamePartition(required_partition(parser)?),
            false => TableChange::Rename(table_name(parser)?),
        }
    } else if parser.accept("add columns|column") {
        TableChange::AddColumns { columns: columns(parser)?, cascade: cascade(parser) }
    } else if parser.accept("replace columns") {
        TableChange::ReplaceColumns { columns: columns(parser)?, cascade: cascade(parser) }
    } else if parser.sees("change|alter|rename") {
        TableChange::ChangeColumn(change_column(parser)?)
    } else if parser.accept("add") {
        add_partitions(parser)?
    } else if parser.accept("drop") {
        drop_partitions(parser)?
    } else if parser.accept("set") {
        setting(parser)?
    } else if parser.accept("unset tblproperties") {
        TableChange::UnsetProperties {
            if_exists: parser.accept("if exists"),
            keys: list(parser, property_key)?,
        }
    } else if parser.accept("unset serdeproperties") {
        TableChange::UnsetSerdeProperties(list(parser, property_key)?)
    } else if parser.accept("clustered by") {
        TableChange::SetBuckets(Some(buckets(parser)?))
    } else if parser.accept("not clustered") {
        TableChange::SetBuckets(None)
    } else {
        parser.unexpected("RENAME, ADD, DROP, CHANGE, REPLACE, SET or UNSET")?
    })
}

fn setting(parser: &mut Parser) -> Result<TableChange> {
    Ok(if parser.accept("tblproperties") {
        TableChange::SetProperties(properties(parser)?)
    } else if parser.accept("serdeproperties") {
        TableChange::SetSerde { class: None, properties: properties(parser)? }
    } else if let class @ Some(_) = parser.string_after("serde")? {
        TableChange::SetSerde { class, properties: properties_after(parser, "with serdeproperties")? }
    } else if parser.accept("location") {
        TableChange::SetLocation(parser.string()?)
    } else if parser.accept("fileformat") {
        TableChange::SetFileFormat { format: file_format(parser)?, serde: parser.string_after("serde")? }
    } else if parser.accept("owner") {
        TableChange::SetOwner(principal(parser)?)
    } else {
        parser.unexpected("TBLPROPERTIES, SERDE, SERDEPROPERTIES, LOCATION, FILEFORMAT or OWNER")?
    })
}

fn columns(parser: &mut Parser) -> Result<Vec<ColumnDefinition>> {
    let columns =
        if parser.sees_token(&Token::LParen) { list(parser, column) } else { separated(parser, column) }?;
    if parser.sees("first|after") {
        let advice = Some("add the column, then move it with CHANGE COLUMN");
        return Err(SqlError::unsupported("a position for a new column", parser.location(), advice));
    }
    Ok(columns)
}

fn cascade(parser: &mut Parser) -> bool {
    !parser.accept("restrict") && parser.accept("cascade")
}

/// Hive's `CHANGE old new type`, and Spark's `ALTER name [TYPE type]` and `RENAME COLUMN old TO new`.
fn change_column(parser: &mut Parser) -> Result<ChangeColumn> {
    let verb = parser.name("CHANGE")?;
    parser.accept("column");
    let name = column_name(parser)?;
    let hive_form = verb == "change"
        && matches!(parser.peek_nth_token_ref(1).token, Token::Word(_))
        && (!parser.sees("type") || name == "type");
    let (mut new_name, mut data_type) = (None, None);
    if verb == "rename" {
        parser.require("to")?;
        new_name = Some(column_name(parser)?);
    } else if hive_form {
        new_name = Some(column_name(parser)?);
        data_type = Some(parser.hive_type()?);
    } else if parser.accept("type") {
        data_type = Some(parser.hive_type()?);
    } else if !parser.sees("comment|first|after") {
        parser.unexpected::<()>(if verb == "change" {
            "the new name and type"
        } else {
            "TYPE, COMMENT, FIRST or AFTER"
        })?;
    }
    let comment = parser.string_after("comment")?;
    let position = match parser.accept("after") {
        true => Some(ColumnPosition::After(column_name(parser)?)),
        false => parser.accept("first").then_some(ColumnPosition::First),
    };
    Ok(ChangeColumn { name, new_name, data_type, comment, position, cascade: cascade(parser) })
}

fn required_partition(parser: &mut Parser) -> Result<PartitionSpec> {
    if !parser.sees("partition") {
        parser.unexpected::<()>("PARTITION")?;
    }
    partition(parser)
}

fn add_partitions(parser: &mut Parser) -> Result<TableChange> {
    let if_not_exists = parser.accept("if not exists");
    let mut partitions = Vec::new();
    while partitions.is_empty() || parser.consume_token(&Token::Comma) || parser.sees("partition") {
        partitions.push(NewPartition {
            spec: required_partition(parser)?,
            location: parser.string_after("location")?,
        });
    }
    Ok(TableChange::AddPartitions { partitions, if_not_exists })
}

fn drop_partitions(parser: &mut Parser) -> Result<TableChange> {
    let if_exists = parser.accept("if exists");
    let partitions = separated(parser, |parser| {
        parser.require("partition")?;
        list(parser, condition)
    })?;
    Ok(TableChange::DropPartitions { partitions, if_exists, purge: parser.accept("purge") })
}

fn condition(parser: &mut Parser) -> Result<PartitionCondition> {
    let name = column_name(parser)?;
    let comparison = match parser.peek_token_ref().token {
        Token::Eq | Token::DoubleEq => Comparison::Equal,
        Token::Neq => Comparison::NotEqual,
        Token::Lt => Comparison::Less,
        Token::LtEq => Comparison::LessOrEqual,
        Token::Gt => Comparison::Greater,
        Token::GtEq => Comparison::GreaterOrEqual,
        _ => parser.unexpected("a comparison such as = or <")?,
    };
    parser.advance_token();
    Ok(PartitionCondition { name, comparison, value: partition_value(parser)? })
}
