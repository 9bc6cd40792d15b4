//! Which words mean something in a query.

use sqlparser::keywords::Keyword::{self, *};

/// The keywords of HiveQL queries. Every other word is a plain name, which keeps other dialects'
/// clauses (`TOP`, `FOR UPDATE`, `SELECT .. INTO`) out and leaves columns free to be called `top`.
pub(super) fn is_query_keyword(keyword: Keyword) -> bool {
    ends_item(keyword)
        || starts_join(keyword)
        || matches!(
            keyword,
            ALL | AND
                | ANY
                | AS
                | ASC
                | BETWEEN
                | BUCKET
                | BY
                | CASE
                | CAST
                | CUBE
                | CURRENT
                | DESC
                | DISTINCT
        )
        || matches!(
            keyword,
            DIV | ELSE
                | END
                | ESCAPE
                | EXCLUDE
                | EXISTS
                | FALSE
                | FILTER
                | FIRST
                | FOLLOWING
                | GROUPING
                | IGNORE
        )
        || matches!(
            keyword,
            ILIKE
                | IN
                | INCLUDE
                | INTERVAL
                | IS
                | LAST
                | LIKE
                | NOT
                | NULL
                | NULLS
                | OF
                | OR
                | OUT
                | OVER
                | PARTITION
        )
        || matches!(
            keyword,
            PERCENT
                | PRECEDING
                | RANGE
                | RECURSIVE
                | REGEXP
                | REPEATABLE
                | RESPECT
                | RLIKE
                | ROLLUP
                | ROW
                | ROWS
        )
        || matches!(
            keyword,
            SETS | SOME | THEN | TRUE | TRY_CAST | UNBOUNDED | UNKNOWN | VALUES | WHEN | WITH | WITHIN
        )
}

/// Words that start the next clause, and so are never an alias without `AS`.
pub(super) fn ends_item(keyword: Keyword) -> bool {
    matches!(
        keyword,
        SELECT | FROM | WHERE | GROUP | HAVING | WINDOW | QUALIFY | ORDER | LIMIT | OFFSET | FOR
    ) || matches!(keyword, UNION | INTERSECT | EXCEPT | MINUS | LATERAL)
}

/// Words that continue a FROM clause, and so are never a table's alias without `AS`.
pub(super) fn starts_join(keyword: Keyword) -> bool {
    matches!(keyword, JOIN | INNER | CROSS | LEFT | RIGHT | FULL | OUTER | SEMI | ANTI | NATURAL | ON | USING)
        || matches!(keyword, PIVOT | UNPIVOT | TABLESAMPLE)
}

/// Words that cannot start an expression.
pub(super) fn is_reserved(keyword: Keyword) -> bool {
    matches!(keyword, SELECT | FROM | WHERE | HAVING | UNION | AS | THEN | WHEN | ELSE)
}
