//! Finding the scripts to judge.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Error, Result};

const EXTENSIONS: [&str; 4] = ["sql", "hql", "q", "ddl"];

/// In the order given, and within a folder by name. A named file counts whatever it is called.
pub(super) fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if fs::metadata(path).map_err(Error::io(format!("read {}", path.display())))?.is_dir() {
            search(path, &mut files)?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            let (folder, extensions) = (path.display(), EXTENSIONS.join(", ."));
            return Err(Error::Settings(format!(
                "{folder} holds no .{extensions} file; name the files themselves"
            )));
        }
    }
    Ok(files)
}

/// Passes over hidden names, and links to folders, which could form a loop.
fn search(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(Error::io(format!("list {}", folder.display())))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            search(&path, files)?;
        } else if path.extension().is_some_and(|its| EXTENSIONS.iter().any(|it| its.eq_ignore_ascii_case(it)))
        {
            files.push(path);
        }
    }
    Ok(())
}
