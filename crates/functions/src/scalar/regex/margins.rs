//! Groups that lie a fixed distance inside the match, as in `id=(\d+);`. Finding just the match is much faster than
//! tracking its groups.

use regex_syntax::hir::{Hir, HirKind};

/// How many bytes of the match come before and after a pattern's one group, if that never varies.
pub(super) fn of_only_group(pattern: &str) -> Option<(usize, usize)> {
    let whole =
        regex_syntax::parse(pattern).ok().filter(|it| it.properties().explicit_captures_len() == 1)?;
    let parts = match whole.kind() {
        HirKind::Concat(parts) => parts.as_slice(),
        _ => std::slice::from_ref(&whole),
    };
    let group = parts.iter().position(|part| matches!(part.kind(), HirKind::Capture(_)))?;
    fixed_length(&parts[..group]).zip(fixed_length(&parts[group + 1..]))
}

fn fixed_length(parts: &[Hir]) -> Option<usize> {
    let lengths = parts.iter().map(Hir::properties);
    lengths.map(|part| part.minimum_len().filter(|least| part.maximum_len() == Some(*least))).sum()
}
