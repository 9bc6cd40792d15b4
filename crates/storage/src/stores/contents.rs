//! Operations on the bytes of files, and what the remote stores share in carrying them out.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::{MultipartUpload, WriteMultipart, coalesce_ranges};
use tokio::sync::Semaphore;

use super::Version;
use crate::{Location, Result, StorageError};

/// Reading past a gap of this size costs less than another request.
const GAP_BYTES: u64 = 256 << 10;
/// The most that one request fetches, so that long ranges are read in parallel.
const REQUEST_BYTES: u64 = 16 << 20;
const CONCURRENT_REQUESTS: usize = 8;
const STREAMED_BYTES: u64 = 4 << 20;
/// S3 takes 10,000 parts, of 5 MiB or more.
const MOST_PARTS: u64 = 9_000;
const PART_BYTES: u64 = 8 << 20;

#[async_trait]
pub(super) trait Contents: Debug + Send + Sync {
    /// The file that is there now, if any. A store that has nothing to open takes it to be `expected`,
    /// and its reads fail as not found if it is another.
    async fn open(&self, file: &Location, expected: Version) -> Result<Option<Arc<dyn OpenFile>>>;

    /// Fails if the store would not let this user read the file now.
    async fn check_readable(&self, _file: &Location) -> Result<()> {
        Ok(())
    }

    /// When the file was last changed in any way, if the store keeps a time for that which nobody can set.
    async fn touched(&self, _file: &Location) -> Result<Option<i64>> {
        Ok(None)
    }

    /// Starts to write a file, and creates missing parents.
    async fn upload(&self, file: &Location) -> Result<Box<dyn MultipartUpload>>;
}

#[async_trait]
pub(super) trait OpenFile: Debug + Send + Sync {
    fn version(&self) -> Version;

    /// The earliest time at which it is known to have existed, as a version counts time.
    fn existed_at(&self) -> Option<i64> {
        None
    }

    /// Whether a writer may have put more in it than its version's size.
    fn may_be_longer(&self) -> bool {
        false
    }

    /// The ranges lie within the file.
    async fn read(self: Arc<Self>, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;
}

/// Reads ranges with few requests, in parallel: near ones are joined, and long ones cut.
pub(super) async fn read_remotely<Fetch: Future<Output = Result<Bytes>> + Send>(
    ranges: &[Range<u64>],
    fetch: impl Fn(Range<u64>) -> Fetch + Send + Sync,
) -> Result<Vec<Bytes>> {
    let (fetch, permits) = (&fetch, &Semaphore::new(CONCURRENT_REQUESTS));
    let fetch_whole = |range| async move {
        let parts = pieces(range, REQUEST_BYTES).map(|piece| async move {
            let _permit = permits.acquire().await;
            fetch(piece).await
        });
        Ok(match &try_join_all(parts.collect::<Vec<_>>()).await?[..] {
            [whole] => whole.clone(),
            parts => parts.concat().into(),
        })
    };
    coalesce_ranges(ranges, fetch_whole, GAP_BYTES).await
}

pub(super) fn pieces(range: Range<u64>, bytes: u64) -> impl Iterator<Item = Range<u64>> + Send + use<> {
    let end = range.end;
    range.step_by(bytes as usize).map(move |start| start..end.min(start.saturating_add(bytes)))
}

/// A range in pieces, one of which is read ahead.
pub(super) fn stream_range<Fetch: Future<Output = Result<Vec<Bytes>>> + Send + 'static>(
    range: Range<u64>,
    fetch: impl FnMut(Range<u64>) -> Fetch + Send + 'static,
) -> BoxStream<'static, Result<Bytes>> {
    let parts = stream::iter(pieces(range, STREAMED_BYTES)).map(fetch).buffered(2);
    parts.map_ok(|mut parts| parts.pop().unwrap_or_default()).boxed()
}

pub(super) fn part_bytes(file_size: u64) -> u64 {
    PART_BYTES.max(file_size / MOST_PARTS)
}

/// Copies the first `size` bytes of a file through this process.
pub(super) async fn transfer(
    from: Arc<dyn OpenFile>,
    size: u64,
    store: &dyn Contents,
    to: &Location,
) -> Result<()> {
    let failed = |error| StorageError::from_object_error("write", to, error);
    let mut upload = WriteMultipart::new_with_chunk_size(store.upload(to).await?, part_bytes(size) as usize);
    let mut parts = stream_range(0..size, move |piece| {
        let from = Arc::clone(&from);
        async move { from.read(&[piece]).await }
    });
    let sent = async {
        while let Some(part) = parts.try_next().await? {
            upload.wait_for_capacity(2).await.map_err(failed)?;
            upload.put(part);
        }
        Ok(())
    };
    match sent.await {
        Ok(()) => upload.finish().await.map(drop).map_err(failed),
        Err(error) => {
            // The first failure says more than one in cleaning up.
            let _ = upload.abort().await;
            Err(error)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[tokio::test]
    async fn near_ranges_share_a_request_and_long_ones_are_cut() {
        let far = 1 << 20;
        let file: Bytes = (0..2 * far + REQUEST_BYTES).map(|offset| (offset % 251) as u8).collect();
        let slice = |range: &Range<u64>| file.slice(range.start as usize..range.end as usize);
        let requests = Mutex::new(Vec::new());
        let ranges = [100..200, 0..10, 50..50, far..far + REQUEST_BYTES + 1];
        let fetch = |range: Range<u64>| {
            requests.lock().unwrap().push(range.clone());
            std::future::ready(Ok(slice(&range)))
        };
        assert!(read_remotely(&ranges, fetch).await.unwrap() == ranges.iter().map(slice).collect::<Vec<_>>());
        let cut = far + REQUEST_BYTES;
        assert_eq!(*requests.lock().unwrap(), [0..200, far..cut, cut..cut + 1]);
    }
}
