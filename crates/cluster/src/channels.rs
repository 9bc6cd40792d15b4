//! Connections to the other processes of a cluster, under mutual TLS where it is configured.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{Result, config_datafusion_err};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use hyper_util::rt::TokioIo;
use skep_auth::ClientTls;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::either::Either;
use tonic::transport::{Channel, Endpoint};
use url::Url;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const IDLE_CHANNEL: Duration = Duration::from_secs(300);
pub(crate) const STREAM_WINDOW: u32 = 2 << 20;
/// Far above the stream window, so that paused streams cannot use up what running ones need.
pub(crate) const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
pub(crate) const FRAME_BYTES: u32 = 1 << 20;

/// Connects to the host and port of `url`.
pub(crate) async fn connect(
    url: &Url,
    tls: Option<&ClientTls>,
    protocols: &[&str],
) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let connecting = async {
        let stream = TcpStream::connect((host, url.port_or_known_default().unwrap_or_default())).await?;
        stream.set_nodelay(true)?;
        Ok(match tls {
            Some(tls) => Either::Left(tls.connect(host, stream, protocols).await?),
            None => Either::Right(stream),
        })
    };
    tokio::time::timeout(CONNECT_DEADLINE, connecting).await?
}

/// One gRPC connection to each executor, shared by all statements and opened again after a failure.
#[derive(Clone)]
pub(crate) struct Channels {
    tls: Option<ClientTls>,
    open: moka::sync::Cache<Url, Channel>,
}

impl Channels {
    pub(crate) fn new(tls: Option<ClientTls>) -> Self {
        Self { tls, open: moka::sync::Cache::builder().time_to_idle(IDLE_CHANNEL).build() }
    }

    fn open(&self, url: &Url) -> Result<Channel, tonic::transport::Error> {
        let endpoint = Endpoint::from_shared(url.to_string())?
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES);
        let (url, tls) = (url.clone(), self.tls.clone());
        Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
            let (url, tls) = (url.clone(), tls.clone());
            async move { connect(&url, tls.as_ref(), &["h2"]).await.map(TokioIo::new) }
        })))
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let channel = self.open.try_get_with_by_ref(url, || self.open(url));
        let channel =
            channel.map_err(|e| config_datafusion_err!("{url} is not an executor's address: {e}"))?;
        Ok(create_worker_client(BoxCloneSyncChannel::new(channel)))
    }
}
