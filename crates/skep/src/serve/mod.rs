//! `skep serve`.

mod check;
mod doctor;
mod executors;
mod status;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use skep_auth::Listener;
use skep_engine::{Engine, SpoolSpace};
use skep_gateway::discovery::{Endpoints, Registration};
use skep_gateway::{flight_sql, hiveserver2, monitoring, web};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::check::Check;
pub use self::doctor::Doctor;
use self::executors::Executors;
use self::status::Status;
use crate::error::{Error, Result};
use crate::process::stop_signal;
use crate::settings::{
    AccessSettings, AdmissionSettings, ClusterSettings, ConnectionSettings, DiscoverySettings, HdfsSettings,
    HiveServer2Settings, LogSettings, MemorySettings, Security, SecuritySettings, UserCodeSettings,
    WarehouseSettings, parse_size,
};

#[derive(Args)]
pub struct Serve {
    /// A TOML file whose keys are the names of these flags
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to listen on. Any but loopback needs authentication, or --insecure
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port for HiveServer2 clients; 0, here as elsewhere, takes any free one
    #[arg(long, value_name = "PORT", default_value_t = 10000)]
    hive_port: u16,
    /// The port for Arrow Flight SQL clients
    #[arg(long, value_name = "PORT", default_value_t = 32010)]
    flight_port: u16,
    /// The port for the web page, /metrics, /healthz, /readyz and /demand
    #[arg(long, value_name = "PORT", default_value_t = 10002)]
    http_port: u16,
    /// The port at which executors join [default: closed]
    #[arg(long, value_name = "PORT")]
    cluster_port: Option<u16>,
    /// Start and supervise this many executors on this machine
    #[arg(long, value_name = "N", default_value_t = 0)]
    executors: usize,
    /// Disk space in --spill-dir for results that wait for their clients. Past it, results stream
    #[arg(long, value_name = "SIZE", default_value = "16GiB", value_parser = parse_size)]
    spool_limit: usize,
    /// How long running statements may take to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    drain_timeout: u64,
    #[command(flatten)]
    warehouse: WarehouseSettings,
    #[command(flatten)]
    security: SecuritySettings,
    #[command(flatten)]
    hdfs: HdfsSettings,
    #[command(flatten)]
    access: AccessSettings,
    #[command(flatten)]
    admission: AdmissionSettings,
    #[command(flatten)]
    connections: ConnectionSettings,
    #[command(flatten)]
    hiveserver2: HiveServer2Settings,
    #[command(flatten)]
    discovery: DiscoverySettings,
    #[command(flatten)]
    cluster: ClusterSettings,
    #[command(flatten)]
    memory: MemorySettings,
    #[command(flatten)]
    user_code: UserCodeSettings,
    #[command(flatten)]
    logs: LogSettings,
}

impl Serve {
    pub async fn run(self, compute: Handle) -> Result<()> {
        self.logs.start()?;
        skep_metrics::show_shared();
        skep_metrics::show_coordinator();
        let stop = stop_signal()?;
        let address = |port| SocketAddr::new(self.host, port);
        let host_name = self.discovery.host_name(self.host)?;
        let Security { authenticator, groups, tls, may_carry_tokens } =
            self.security.load(self.host, &host_name)?;
        let (limit, timeouts) = (self.connections.limit(), self.connections.timeouts());
        let hive_config = self.hiveserver2.config(timeouts, &authenticator, tls.is_some())?;
        let http = Listener::bind("HTTP (--http-port)", address(self.http_port), tls.clone()).await?;
        let hive = Listener::bind("HiveServer2", address(self.hive_port), tls.clone())
            .await?
            .with_limit(limit.clone());
        let flight = if may_carry_tokens {
            Some(Listener::bind("Flight SQL", address(self.flight_port), tls).await?.with_limit(limit))
        } else {
            tracing::warn!(
                "the Flight SQL port stays closed, as does the web page: without --tls-cert tokens would travel in clear"
            );
            None
        };

        let mut executors = Executors::bind(&self, authenticator.is_required()).await?;

        let runtime =
            self.memory().runtime(self.hdfs.clients(self.security.login(&host_name)?), &self.user_code())?;
        let identity = self.hdfs.options(self.security.login(&host_name)?);
        let mut config =
            self.warehouse.engine_config(Arc::clone(&runtime), compute, identity, self.secrets()).await?;
        config.cluster = Arc::clone(&executors.cluster);
        config.spools = SpoolSpace::new(self.memory.spill_dir(), self.spool_limit, runtime.result_bytes());
        config.access = self.access.config(authenticator.is_required(), groups, &self.warehouse.state_dir()?);
        config.admission = self.admission.config();
        let engine = Engine::start(config).await?;
        let audited = Arc::clone(&engine);
        let report =
            Arc::new(move |address, reason: String| audited.audit().cluster_call_refused(address, &reason));
        stop.run_until_cancelled(executors.start(&self, report)).await.transpose()?;

        let web_config = web::Config {
            host_name: host_name.clone(),
            may_carry_tokens,
            idle_session: timeouts.idle_session,
        };
        let web_page = web::routes(Arc::clone(&engine), Arc::clone(&authenticator), web_config);
        let endpoints = self.discovery.advertised(Endpoints {
            host: host_name,
            hive_port: hive.address().port(),
            flight_port: flight.as_ref().map(|flight| flight.address().port()),
            tls: hive.is_encrypted(),
        });
        let register =
            |config| Registration::start(config, &endpoints, Arc::clone(&authenticator), stop.clone());
        let registration = self.discovery.zookeeper().map(register).transpose()?;
        let flight_address = flight.as_ref().map(|flight| tracing::field::display(flight.address()));
        tracing::info!(hive = %hive.address(), flight = flight_address, http = %http.address(), "skep is ready");
        let drained = CancellationToken::new();
        let mut gateways = JoinSet::new();
        if let Some(flight) = flight {
            gateways.spawn(flight_sql::serve(
                flight,
                Arc::clone(&engine),
                Arc::clone(&authenticator),
                timeouts,
                drained.clone(),
            ));
        }
        gateways.spawn(hiveserver2::serve(
            hive,
            Arc::clone(&engine),
            authenticator,
            hive_config,
            endpoints.flight_port,
            drained.clone(),
        ));

        let (cluster, registered) =
            (Arc::clone(&executors.cluster), registration.as_ref().map(Registration::registered));
        let status = Arc::new(Status { cluster, runtime, registered, stop: stop.clone(), web_page });
        tokio::select! {
            ended = monitoring::serve(http, status) => ended.map_err(Error::io("serve metrics"))?,
            () = async {
                stop.cancelled().await;
                tracing::info!("draining");
                if let Some(registration) = registration {
                    registration.withdrawn().await;
                }
                engine.drain(Duration::from_secs(self.drain_timeout)).await;
            } => {}
        }
        drained.cancel();
        gateways.join_all().await;
        executors.stop().await;
        Ok(())
    }

    /// What neither SQL nor user code may read.
    fn secrets(&self) -> Vec<PathBuf> {
        let secrets = self.config.iter().chain(self.cluster.files()).chain(self.access.files());
        secrets.chain(self.security.files()).cloned().collect()
    }

    fn user_code(&self) -> UserCodeSettings {
        self.user_code.hiding(self.secrets().into_iter().chain(self.warehouse.local_paths()))
    }

    /// The memory of this process, and of each local executor.
    fn memory(&self) -> MemorySettings {
        self.memory.shared_by(1 + self.executors)
    }
}
