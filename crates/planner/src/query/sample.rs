//! TABLESAMPLE.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, Operator, binary_expr, lit};
use itertools::Itertools;
use skep_functions::{cast_expr, hive_bucket};
use sqlparser::ast::{self, Ident, Spanned, TableSample, TableSampleKind, TableSampleUnit};

use crate::binder::Binder;
use crate::expr::{members_of, require_row_level};
use crate::relation::Bucketing;
use crate::scope::{Bound, Scope};
use crate::{PlanError, Result};

impl Binder<'_> {
    pub(super) fn sample(
        &mut self,
        mut input: Bound,
        sample: Option<&TableSampleKind>,
        bucketing: &Bucketing,
    ) -> Result<Bound> {
        let Some(TableSampleKind::AfterTableAlias(sample) | TableSampleKind::BeforeTableAlias(sample)) =
            sample
        else {
            return Ok(input);
        };
        let scope = Scope::of(&input, None);
        let condition = match &**sample {
            TableSample { offset: Some(offset), .. } => {
                return Err(PlanError::unsupported("OFFSET directly after TABLESAMPLE", offset.span()));
            }
            TableSample { bucket: Some(bucket), .. } => self.in_bucket(bucket, bucketing, sample, &scope)?,
            TableSample { quantity: Some(ast::TableSampleQuantity { value, unit, .. }), .. } => match unit {
                Some(TableSampleUnit::Rows) => {
                    let rows = self.count(value, "TABLESAMPLE")?;
                    input.plan = LogicalPlanBuilder::from(input.sorted_plan()).limit(0, rows)?.build()?;
                    return Ok(input);
                }
                Some(TableSampleUnit::Percent) => {
                    let percent = cast_expr(self.expr(value, &scope)?, &DataType::Float64, scope.schema)?;
                    let Some(ScalarValue::Float64(Some(percent @ 0.0..=100.0))) = self.constant(percent)?
                    else {
                        return Err(PlanError::invalid(
                            "TABLESAMPLE takes a percentage from 0 to 100",
                            value.span(),
                        ));
                    };
                    self.by_chance(percent / 100.0, sample, &scope)?
                }
                None => return Err(PlanError::unsupported("TABLESAMPLE by size in bytes", value.span())),
            },
            _ => return Ok(input),
        };
        input.plan = self.filter(input.plan, condition)?;
        Ok(input)
    }

    /// `BUCKET x OUT OF y [ON keys]`: the rows that Hive's hash puts in that bucket.
    fn in_bucket(
        &mut self,
        bucket: &ast::TableSampleBucket,
        bucketing: &Bucketing,
        sample: &TableSample,
        scope: &Scope,
    ) -> Result<Expr> {
        let number =
            |value: &ast::ValueWithSpan| value.to_string().parse::<i32>().ok().filter(|number| *number > 0);
        let Some((chosen, total)) =
            number(&bucket.bucket).zip(number(&bucket.total)).filter(|(chosen, total)| chosen <= total)
        else {
            return Err(PlanError::invalid("In BUCKET x OUT OF y, x is from 1 to y", bucket.bucket.span));
        };
        let keys: Vec<_> = match &bucket.on {
            Some(on) => self.exprs(members_of(on), scope)?,
            None => {
                bucketing.columns.iter().map(|name| self.name(&[Ident::new(name)], scope)).try_collect()?
            }
        };
        if keys.is_empty() || keys.iter().any(Expr::is_volatile) {
            return self.by_chance(1.0 / f64::from(total), sample, scope);
        }
        bucket
            .on
            .iter()
            .cartesian_product(&keys)
            .try_for_each(|(on, key)| require_row_level(key, on, "TABLESAMPLE"))?;
        let hash = binary_expr(hive_bucket(bucketing.version, keys), Operator::BitwiseAnd, lit(i32::MAX));
        Ok((hash % lit(total)).eq(lit(chosen - 1)))
    }

    fn by_chance(&mut self, fraction: f64, sample: &TableSample, scope: &Scope) -> Result<Expr> {
        let seed = sample
            .seed
            .iter()
            .map(|seed| self.expr(&ast::Expr::Value(seed.value.clone()), scope))
            .try_collect()?;
        Ok(self.call("rand", seed, scope.schema)?.lt(lit(fraction)))
    }
}
