//! The files on this machine that a LOAD DATA LOCAL names, and their bytes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, stream};
use indicatif::HumanBytes;
use skep_engine::{Error, FilePiece, Incoming};
use skep_sql::{Dfs, DfsCommand, Dml, Statement};
use skep_storage::{Location, is_hidden};
use tokio::fs::File;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::{ShellError, words};

const PIECE_BYTES: u64 = 1 << 20;
/// A link to a directory above it would otherwise be followed for ever.
const MAX_DEPTH: usize = 32;

pub(super) struct LocalFiles(Arc<Shared>);

#[derive(Default)]
struct Shared {
    paths: Vec<PathBuf>,
    bytes: u64,
    sent: AtomicU64,
    unreadable: OnceLock<(PathBuf, String)>,
}

fn refuse(path: &Path, cause: impl ToString) -> ShellError {
    ShellError::Load { path: path.to_owned(), cause: cause.to_string() }
}

/// Fails for a statement in which a server would take its own disk for the local one.
pub(super) fn refuse_the_servers_disk(sql: &str) -> Result<(), ShellError> {
    let is_put = words::begins_with(sql, &["dfs"])
        && matches!(skep_sql::parse(sql), Ok(Statement::Dml(dml))
            if matches!(*dml, Dml::Dfs(Dfs { command: DfsCommand::Put { .. }, .. })));
    Err(ShellError::NotLocal(if is_put {
        "dfs -put cannot read from it. Upload files to a table with LOAD DATA LOCAL"
    } else if words::contains(sql, &["overwrite", "local", "directory"]) {
        "INSERT OVERWRITE LOCAL DIRECTORY cannot write to it. To save rows here, run the query with \
         --outputformat=tsv2 and redirect it. For the server's disk, leave out LOCAL and give a file: URL"
    } else if words::contains(sql, &["load", "data", "local"]) {
        "LOAD DATA LOCAL can read from it only as a statement of its own"
    } else {
        return Ok(());
    }))
}

impl LocalFiles {
    /// `text` names a file or a directory, or matches several with `*`, `?` and `[..]`.
    pub(super) fn find(text: &str) -> Result<Self, ShellError> {
        let location = Location::parse_local(text).map_err(Error::from)?;
        if !location.is_local() {
            return Err(refuse(Path::new(text), "LOCAL needs a path on this machine"));
        }
        let pattern = Path::new(location.path());
        let mut matches = vec![pattern.to_owned()];
        if !pattern.exists() {
            let options =
                glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let found = glob::glob_with(location.path(), options).map_err(|cause| refuse(pattern, cause))?;
            matches = found.collect::<Result<_, _>>().map_err(|cause| refuse(pattern, cause))?;
            let is_matched_hidden = |path: &PathBuf| {
                path.iter()
                    .zip(pattern)
                    .any(|(name, part)| name != part && is_hidden(&name.to_string_lossy()))
            };
            matches.retain(|path| !is_matched_hidden(path));
        }
        if matches.is_empty() {
            let message =
                format!("No files match {}. LOCAL means the machine that the shell is on", pattern.display());
            return Err(Error::PathNotFound(message).into());
        }
        let mut shared = Shared::default();
        matches.iter().try_for_each(|path| shared.add(path, 0))?;
        Ok(Self(Arc::new(shared)))
    }

    /// From the start of the first file. They end in an error at a cancel, or if a file cannot be read.
    pub(super) fn pieces(&self, cancel: &CancellationToken) -> Incoming<FilePiece> {
        self.0.sent.store(0, Ordering::Relaxed);
        let reader = Reader { shared: Arc::clone(&self.0), cancel: cancel.clone(), index: 0, file: None };
        stream::try_unfold(reader, Reader::next).boxed()
    }

    /// The share that has been sent, and the same in words.
    pub(super) fn progress(&self) -> (f64, String) {
        let (sent, all) = (self.0.sent.load(Ordering::Relaxed), self.0.bytes);
        (sent as f64 / all.max(1) as f64, format!("{} of {} sent", HumanBytes(sent), HumanBytes(all)))
    }

    /// Why the pieces broke off, if a file was the cause.
    pub(super) fn failure(&self) -> Option<ShellError> {
        self.0.unreadable.get().map(|(path, cause)| refuse(path, cause))
    }
}

impl Shared {
    /// By the rules for a table's directory: hidden and empty files are left out.
    fn add(&mut self, path: &Path, depth: usize) -> Result<(), ShellError> {
        let facts = path.metadata().map_err(|cause| refuse(path, cause))?;
        if facts.is_file() {
            self.paths.extend((facts.len() > 0).then(|| path.to_owned()));
            self.bytes += facts.len();
            return Ok(());
        } else if !facts.is_dir() {
            return Err(refuse(path, "it is neither a file nor a directory"));
        } else if depth > MAX_DEPTH {
            return Err(refuse(path, "it lies too deep. Does a link lead to a directory above it?"));
        } else if depth > 0 && name_of(path).contains('=') {
            return Err(refuse(
                path,
                "it is a partition directory, whose value would be lost. Load each by itself",
            ));
        }
        let listing = path.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut children: Vec<PathBuf> = listing.map_err(|cause| refuse(path, cause))?;
        children.retain(|child| !is_hidden(&name_of(child)));
        children.sort();
        children.iter().try_for_each(|child| self.add(child, depth + 1))
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

struct Reader {
    shared: Arc<Shared>,
    cancel: CancellationToken,
    index: usize,
    file: Option<File>,
}

impl Reader {
    async fn next(mut self) -> Result<Option<(FilePiece, Self)>, Error> {
        if self.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let Some(path) = self.shared.paths.get(self.index).cloned() else { return Ok(None) };
        match self.read(&path).await {
            Ok(piece) => Ok(Some((piece, self))),
            Err(cause) => {
                self.shared.unreadable.get_or_init(|| (path, cause.to_string()));
                Err(Error::Cancelled)
            }
        }
    }

    async fn read(&mut self, path: &Path) -> io::Result<FilePiece> {
        let (mut file, name) = match self.file.take() {
            Some(file) => (file, None),
            None => (File::open(path).await?, Some(name_of(path))),
        };
        let mut bytes = Vec::with_capacity(PIECE_BYTES as usize);
        let length = (&mut file).take(PIECE_BYTES).read_to_end(&mut bytes).await? as u64;
        self.shared.sent.fetch_add(length, Ordering::Relaxed);
        if length == PIECE_BYTES {
            self.file = Some(file);
        } else {
            self.index += 1;
        }
        Ok(FilePiece { name, bytes })
    }
}
