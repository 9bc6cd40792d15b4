//! The name and data of a server's node.

use super::parameter;

/// Where clients reach a coordinator.
#[derive(Clone, Debug)]
pub struct Endpoints {
    pub host: String,
    pub hive_port: u16,
    /// Absent if that listener is closed.
    pub flight_port: Option<u16>,
    pub tls: bool,
}

impl Endpoints {
    pub(super) fn node_data(&self) -> String {
        format!("{}:{}", self.host, self.hive_port)
    }

    /// HiveServer2's form, to which ZooKeeper appends a number. By `instance` a process knows its own nodes.
    pub(super) fn node_prefix(&self, instance: u32) -> String {
        let (uri, version) = (self.node_data(), env!("CARGO_PKG_VERSION"));
        let flight =
            self.flight_port.map(|port| format!("flightPort={port};tls={};", self.tls)).unwrap_or_default();
        format!("serverUri={uri};version={version};{flight}instance={instance:08x};sequence=")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlightEndpoint {
    pub host: String,
    pub port: u16,
    pub tls: bool,
}

impl FlightEndpoint {
    /// `None` for the node of a HiveServer2 or Spark Thrift Server that shares the namespace.
    pub(super) fn from_node_name(name: &str) -> Option<Self> {
        let (host, _) = parameter(name, "serverUri")?.rsplit_once(':')?;
        let port = parameter(name, "flightPort")?.parse().ok()?;
        Some(Self { host: host.to_owned(), port, tls: parameter(name, "tls") == Some("true") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_carries_the_flight_endpoint() {
        let ours =
            Endpoints { host: "a.example".into(), hive_port: 10000, flight_port: Some(32010), tls: true };
        let expected = FlightEndpoint { host: "a.example".into(), port: 32010, tls: true };
        assert_eq!(FlightEndpoint::from_node_name(&ours.node_prefix(7)), Some(expected));
        assert_eq!(
            FlightEndpoint::from_node_name("serverUri=b:10000;version=3.1.3;sequence=0000000004"),
            None
        );
    }
}
