//! The one place that opens a listener.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use if_addrs::Interface;
use socket2::{Domain, Socket, Type};

use super::LinkError;
use super::job::{Fabrics, setting};
use crate::protocol::wire::record;
use crate::sys;

/// Every rank of a large job may dial at once. The kernel cuts this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// Interfaces that have the same address on every host, or that no other host can reach.
const HOST_ONLY_PREFIXES: [&str; 7] = ["docker", "br-", "virbr", "cni", "podman", "lxcbr", "lxdbr"];

record! {
    /// Where a job may listen.
    #[derive(Clone, Debug, Default, PartialEq)]
    #[non_exhaustive]
    pub struct Network {
        /// All ranks are on one host, so no other host may connect.
        pub loopback_only: bool,
        /// Interface names, addresses and subnets, best first. Empty allows any.
        pub(crate) interfaces: Vec<String>,
        /// The first and last port that may be used.
        pub(crate) ports: Option<(u16, u16)>,
        pub(crate) is_negotiable: Option<bool>,
    }
}

impl Network {
    /// Opens a blocking listener, and gives the addresses at which to dial it, best first.
    ///
    /// The addresses come from the interfaces, never from a name lookup. Without `--interface`
    /// some may be unreachable from a given peer, or lead to the peer's own host (a container
    /// bridge; those come last), so a caller tries them all and lets its handshake decide.
    pub fn listen(&self) -> io::Result<(TcpListener, Vec<SocketAddr>)> {
        let mut addresses = if self.loopback_only { Vec::new() } else { self.addresses()? };
        let listener = match addresses[..] {
            [] => {
                let listener = self.bind_either(Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST)?;
                addresses.push(listener.local_addr()?.ip());
                listener
            }
            [only] => self.bind(only)?,
            _ if addresses.iter().all(IpAddr::is_ipv4) => {
                self.bind(Ipv4Addr::UNSPECIFIED.into())?
            }
            _ => self.bind(Ipv6Addr::UNSPECIFIED.into())?,
        };
        let port = listener.local_addr()?.port();
        Ok((listener, addresses.into_iter().map(|ip| SocketAddr::new(ip, port)).collect()))
    }

    /// Whether the ranks choose between ofi and tcp, since nobody has chosen for them.
    pub fn is_negotiable(&self) -> bool {
        self.is_negotiable == Some(true)
    }

    /// Has the job use just the fabrics that it names.
    pub fn fix_fabrics(&mut self) {
        self.is_negotiable = Some(false);
    }

    /// The settings of `RMPI_INTERFACE` and `RMPI_PORT_RANGE`, and whether there is an `RMPI_FABRICS`.
    pub(crate) fn from_environment(loopback_only: bool) -> Result<Self, LinkError> {
        Ok(Self {
            loopback_only,
            interfaces: setting("RMPI_INTERFACE", parse_interfaces)?.unwrap_or_default(),
            ports: setting("RMPI_PORT_RANGE", parse_ports)?,
            is_negotiable: Some(setting("RMPI_FABRICS", str::parse::<Fabrics>)?.is_none()),
        })
    }

    /// This host's addresses that the job may use, best first.
    pub fn addresses(&self) -> io::Result<Vec<IpAddr>> {
        let mut all = if_addrs::get_if_addrs()?;
        // A link-local address means nothing without the scope that only its own host knows.
        all.retain(|found| !matches!(found.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local()));
        all.sort_by_key(|found| {
            let host_only = HOST_ONLY_PREFIXES.iter().any(|prefix| found.name.starts_with(prefix));
            (host_only, !found.is_oper_up(), found.is_link_local(), found.ip().is_ipv6())
        });
        if self.interfaces.is_empty() {
            return Ok(all
                .iter()
                .filter(|found| !found.is_loopback())
                .map(Interface::ip)
                .collect());
        }
        let mut chosen = Vec::new();
        for wanted in &self.interfaces {
            for found in all.iter().filter(|found| selects(wanted, found)) {
                if !chosen.contains(&found.ip()) {
                    chosen.push(found.ip());
                }
            }
        }
        if chosen.is_empty() {
            let has: Vec<_> = all.iter().map(|has| format!("{} {}", has.name, has.ip())).collect();
            let (host, wanted, has) = (sys::hostname(), self.interfaces.join(","), has.join(", "));
            let text = format!("no interface of {host} matches `{wanted}`; it has {has}");
            return Err(io::Error::new(io::ErrorKind::AddrNotAvailable, text));
        }
        Ok(chosen)
    }

    fn bind_either(&self, v4: Ipv4Addr, v6: Ipv6Addr) -> io::Result<TcpListener> {
        self.bind(v4.into()).or_else(|error| match error.kind() {
            io::ErrorKind::AddrNotAvailable => self.bind(v6.into()).map_err(|_| error),
            _ => Err(error),
        })
    }

    fn bind(&self, ip: IpAddr) -> io::Result<TcpListener> {
        let Some((first, last)) = self.ports else { return open(SocketAddr::new(ip, 0)) };
        let count = u32::from(last.saturating_sub(first)) + 1;
        // Ranks that start together begin their searches at different ports.
        let start = std::process::id() % count;
        for step in 0..count {
            match open(SocketAddr::new(ip, first + ((start + step) % count) as u16)) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                outcome => return outcome,
            }
        }
        let host = sys::hostname();
        let text = format!(
            "every port of {first}-{last} is in use on {host}: widen --port-range to at least one \
             port for each rank on a host"
        );
        Err(io::Error::new(io::ErrorKind::AddrInUse, text))
    }
}

fn open(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // The last job's closed connections must not hold a narrow range.
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    if address.ip().is_loopback() {
        // Loopback has no congestion. A default that paces, such as BBR, only slows it down, and a
        // connection that began with one goes on pacing whatever it changes to.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn selects(wanted: &str, found: &Interface) -> bool {
    let Some((base, bits)) = parse_subnet(wanted) else { return wanted == found.name };
    let shared_bits = match (base, found.ip()) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    shared_bits >= bits
}

fn parse_subnet(text: &str) -> Option<(IpAddr, u32)> {
    let (address, bits) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
    let address: IpAddr = address.parse().ok()?;
    let width = if address.is_ipv4() { 32 } else { 128 };
    let bits = bits.map_or(Some(width), |bits| bits.parse().ok())?;
    (bits <= width).then_some((address, bits))
}

pub(crate) fn parse_interfaces(text: &str) -> Result<Vec<String>, String> {
    let check = |item: &str| {
        if item.is_empty() || (item.contains('/') && parse_subnet(item).is_none()) {
            return Err(format!("`{item}` is no interface, address or subnet such as 10.1.0.0/16"));
        }
        Ok(item.to_owned())
    };
    text.split(',').map(str::trim).map(check).collect()
}

pub(crate) fn parse_ports(text: &str) -> Result<(u16, u16), String> {
    let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok((first, last)),
        _ => Err(format!("`{text}` is no range of ports such as 50000-50100")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(interfaces: &str) -> Network {
        Network { interfaces: parse_interfaces(interfaces).unwrap(), ..Network::default() }
    }

    #[test]
    fn a_loopback_connection_is_not_paced_from_its_start() {
        let network = Network { loopback_only: true, ..Network::default() };
        let (listener, addresses) = network.listen().unwrap();
        let _caller = std::net::TcpStream::connect(addresses[0]).unwrap();
        let (stream, _) = listener.accept().unwrap();
        assert!(socket2::SockRef::from(&stream).tcp_congestion().unwrap().starts_with(b"reno"));
    }

    #[test]
    fn a_single_host_listens_on_loopback_alone() {
        let network = Network { loopback_only: true, ..Network::default() };
        let (listener, addresses) = network.listen().unwrap();
        assert_eq!(addresses, [listener.local_addr().unwrap()]);
        assert!(addresses[0].ip().is_loopback());
    }

    #[test]
    fn an_interface_is_chosen_by_name_address_or_subnet() {
        for wanted in ["lo", "127.0.0.1", "127.0.0.0/8", "absent0,lo"] {
            assert_eq!(on(wanted).addresses().unwrap()[0], Ipv4Addr::LOCALHOST, "{wanted}");
        }
        let error = on("absent0").listen().unwrap_err().to_string();
        assert!(error.contains("`absent0`") && error.contains("lo 127.0.0.1"), "{error}");
    }

    #[test]
    fn a_full_port_range_says_what_to_widen() {
        let mut network = Network { loopback_only: true, ..Network::default() };
        let (_held, addresses) = network.listen().unwrap();
        network.ports = Some((addresses[0].port(), addresses[0].port()));
        assert!(network.listen().unwrap_err().to_string().contains("--port-range"));
    }

    #[test]
    fn bad_settings_are_refused() {
        for ports in ["", "0-5", "9-8", "1-70000", "a"] {
            assert!(parse_ports(ports).is_err(), "{ports}");
        }
        assert_eq!(parse_ports("5000:5010"), Ok((5000, 5010)));
        assert!(parse_interfaces("10.0.0.0/33").is_err());
    }
}
