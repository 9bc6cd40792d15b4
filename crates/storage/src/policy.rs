//! Which paths SQL may reach.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::{Location, RESERVED_PREFIX, Result, StorageError};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Confines SQL to the warehouse and the allowed roots, and keeps it from the server's own files.
///
/// Each check resolves links and returns the location that it judged, which is the one to use.
#[derive(Clone, Debug)]
pub struct PathPolicy {
    warehouse: Location,
    roots: Vec<Location>,
    protected: Vec<Location>,
}

impl PathPolicy {
    /// `protected` names files and directories that stay closed even inside a root. A name also
    /// covers the files that SQLite keeps beside it.
    pub fn new(warehouse: &Location, allowed: &[Location], protected: &[PathBuf]) -> Result<Self> {
        let warehouse = follow_links(warehouse)?;
        let roots = allowed.iter().chain([&warehouse]).map(follow_links).collect::<Result<_>>()?;
        let protected =
            protected.iter().map(|path| follow_links(&Location::local(path)?)).collect::<Result<_>>()?;
        Ok(Self { warehouse, roots, protected })
    }

    pub fn warehouse(&self) -> &Location {
        &self.warehouse
    }

    /// Reads a path as a statement wrote it, without judging it. With no scheme it is on the
    /// warehouse's file system, or on this machine if the statement says `local`.
    pub fn parse(&self, text: &str, local: bool) -> Result<Location> {
        if !local {
            return Location::parse_from(text, &self.warehouse);
        }
        Some(Location::parse_local(text)?).filter(Location::is_local).ok_or_else(|| {
            StorageError::InvalidPath { text: text.to_owned(), reason: "LOCAL needs a path on the server" }
        })
    }

    /// Reads and checks a path that a statement names.
    pub fn resolve(&self, text: &str, local: bool) -> Result<Location> {
        self.check(&self.parse(text, local)?)
    }

    /// Checks a location from the catalog. Only those on this machine need a root.
    pub fn resolve_stored(&self, text: &str) -> Result<Location> {
        let location: Location = text.parse()?;
        if location.is_local() { self.check(&location) } else { Ok(location) }
    }

    /// Checks that a file, or a directory and all below it, may be read and added to.
    pub fn check(&self, location: &Location) -> Result<Location> {
        let resolved = self.check_search(location)?;
        if self.protected.iter().any(|file| resolved.contains(file)) {
            return Err(StorageError::Protected(location.clone()));
        }
        Ok(resolved)
    }

    /// Checks that a location may be emptied, moved or removed.
    pub fn check_replace(&self, location: &Location) -> Result<Location> {
        if self.roots.iter().any(|root| location.contains(root)) {
            return Err(StorageError::Root(location.clone()));
        }
        let resolved = self.check(location)?;
        if self.roots.iter().any(|root| resolved.contains(root)) {
            return Err(StorageError::Root(location.clone()));
        }
        Ok(resolved)
    }

    /// Checks that a directory may be searched for entries, each of which needs its own check.
    pub fn check_search(&self, location: &Location) -> Result<Location> {
        let outside = || StorageError::OutsideRoots(location.clone());
        let resolved = match follow_links(location) {
            Ok(resolved) => resolved,
            Err(error) if self.roots.iter().any(|root| root.contains(location)) => return Err(error),
            // The reason would tell what exists outside the roots.
            Err(_) => return Err(outside()),
        };
        let Some(below_root) =
            self.roots.iter().filter_map(|root| root.path_to(&resolved)).min_by_key(|path| path.len())
        else {
            return Err(match location.is_local() {
                true => outside(),
                false => StorageError::UnsupportedScheme(location.scheme().to_owned()),
            });
        };
        let is_covered_by = |file: &Location| {
            let rest = resolved.as_str().strip_prefix(file.as_str());
            rest.is_some_and(|rest| {
                rest.is_empty() || rest.starts_with('/') || ["-wal", "-shm", "-journal"].contains(&rest)
            })
        };
        // A process's own entries there give away its environment and open files.
        let is_system = resolved.is_local() && resolved.path().split('/').nth(1) == Some("proc");
        if is_system
            || self.protected.iter().any(is_covered_by)
            || below_root.split('/').any(|name| name.starts_with(RESERVED_PREFIX))
        {
            return Err(StorageError::Protected(location.clone()));
        }
        Ok(resolved)
    }

    pub(crate) fn is_root(&self, location: &Location) -> bool {
        self.roots.contains(location)
    }
}

/// Resolves the links in a path that need not exist yet.
fn follow_links(location: &Location) -> Result<Location> {
    if !location.is_local() {
        return Ok(location.clone());
    }
    let mut existing = PathBuf::from(location.path());
    let mut missing = Vec::new();
    let mut links = 0;
    loop {
        match fs::canonicalize(&existing) {
            Ok(real) => {
                return Location::local(missing.iter().rev().fold(real, |path, name| path.join(name)));
            }
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                let target = fs::read_link(&existing);
                let Some(name) = existing.file_name().map(|name| Path::new(name).to_owned()) else {
                    return Err(StorageError::io("resolve", location)(error));
                };
                existing.pop();
                match target {
                    Ok(_) if links == MAX_LINKS => return Err(StorageError::LinkLoop(location.clone())),
                    // A dangling link still decides where a write would land.
                    Ok(target) => {
                        links += 1;
                        existing.push(target);
                    }
                    Err(_) => missing.push(name),
                }
            }
            Err(error) => return Err(StorageError::io("resolve", location)(error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_paths_that_resolve_into_a_root_pass() {
        let temp = tempfile::tempdir().unwrap();
        let top = temp.path().canonicalize().unwrap();
        for directory in ["open/state/warehouse", "closed"] {
            fs::create_dir_all(top.join(directory)).unwrap();
        }
        symlink(top.join("closed"), top.join("open/out")).unwrap();
        symlink("../closed/new", top.join("open/dangling")).unwrap();
        symlink("state/catalog.db", top.join("open/alias")).unwrap();
        symlink("state/warehouse", top.join("open/in")).unwrap();
        let at = |path: &str| Location::local(top.join(path)).unwrap();
        let protected = [top.join("open/state/catalog.db")];
        let policy = PathPolicy::new(&at("open/state/warehouse"), &[at("open")], &protected).unwrap();

        assert_eq!(policy.check(&at("open/in/t/new")).unwrap(), at("open/state/warehouse/t/new"));
        assert_eq!(policy.resolve("t", false).unwrap(), at("open/state/warehouse/t"));
        for path in ["closed", "open/../closed", "open/out/x", "open/dangling/x", "opener"] {
            assert!(matches!(policy.check(&at(path)), Err(StorageError::OutsideRoots(_))), "{path}");
        }
        for path in ["state/catalog.db", "state/catalog.db-wal", "alias", "state", "in/.skep-journal/x"] {
            let location = at("open").join(path).unwrap();
            assert!(matches!(policy.check(&location), Err(StorageError::Protected(_))), "{path}");
        }
        for path in ["open", "open/in", "open/state/warehouse/t/.."] {
            assert!(matches!(policy.check_replace(&at(path)), Err(StorageError::Root(_))), "{path}");
        }
        assert!(matches!(policy.resolve("hdfs://nn/a", false), Err(StorageError::UnsupportedScheme(_))));
    }
}
