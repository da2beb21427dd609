//! The processes and certificates of a local installation, as its state calls for them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use flotilla_install::components::{
    self, ApiServer, Component, ControllerManager, Etcd, EtcdAccess, Mount, Role, Serve, flag,
};
use flotilla_install::encryption::{self, Mode};
use flotilla_install::pki::{Set, sets};

use super::directory::Directory;
use super::ports;
use super::state::State;

/// The kubeconfig context of the control plane.
pub const PLANE: &str = "karmada-apiserver";

/// The folder of the control plane's keys.
pub const PLANE_PKI: &str = "plane";

/// The names of the two etcds: of their processes, data and certificates.
pub const ETCD: &str = "etcd";
pub const MEMBERS_ETCD: &str = "members-etcd";
/// The name of the control plane's API server, and of its port.
pub const API_SERVER: &str = "kube-apiserver";

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// A component under the name of its pid file and log.
#[derive(Clone, Debug)]
pub struct Unit {
    pub name: String,
    pub component: Component,
    /// The unit that must be ready before this one starts. It stands earlier in the layout.
    pub after: Option<String>,
}

/// An API server, and those who use it.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub context: String,
    pub url: String,
    pub pki: Mount,
    /// The certificates that components use through a kubeconfig.
    pub clients: Vec<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub units: Vec<Unit>,
    pub certificates: Vec<(Mount, Set)>,
    /// The control plane, then each member.
    pub endpoints: Vec<Endpoint>,
    /// The control plane's etcd, unless that is external.
    pub own_etcd: Option<EtcdAccess>,
    /// All that the members store, if there are any.
    pub members_etcd: Option<EtcdAccess>,
}

/// The name of member `number`, counting from 1: its Cluster's, its context's and its API server's.
pub fn member_name(number: u8) -> String {
    format!("member{number}")
}

/// The name of a member's agent process.
pub fn agent_name(member: &str) -> String {
    format!("{member}-agent")
}

/// How a member's agent reaches the control plane. It is there while the member is registered.
pub fn agent_kubeconfig(dir: &Directory, member: &str) -> PathBuf {
    dir.pki(member).kubeconfig("agent").into()
}

impl Layout {
    /// Lays the installation out, and adds to `state` any port that it lacks.
    pub fn of(dir: &Directory, state: &mut State) -> Result<Self> {
        let hosts = vec![LOOPBACK.to_string(), "localhost".into()];
        let mut builder = Builder { dir, state, hosts, layout: Self::default() };
        builder.plane()?;
        builder.members()?;
        Ok(builder.layout)
    }

    pub fn names(&self) -> Vec<&str> {
        self.units.iter().map(|unit| unit.name.as_str()).collect()
    }
}

struct Builder<'a> {
    dir: &'a Directory,
    state: &'a mut State,
    hosts: Vec<String>,
    layout: Layout,
}

impl Builder<'_> {
    fn plane(&mut self) -> Result<()> {
        let (etcd, etcd_unit) = match &self.state.external_etcd {
            Some(external) => (external.access(self.dir), None),
            None => (self.etcd(ETCD)?.access("/registry"), Some(ETCD)),
        };
        self.layout.own_etcd = etcd_unit.map(|_| etcd.clone());
        let (role, pki) = (Role::Plane, self.pki(PLANE_PKI, sets::plane("plane", &self.hosts, &self.hosts)));
        let api = ApiServer { role, pki: pki.clone(), listen: self.address(API_SERVER)?, etcd };
        self.endpoint(PLANE, &api, &[sets::FLOTILLA_CLIENT]);
        let encrypting = flag(encryption::FLAG, pki.file(Mode::Encrypt.file()));
        self.unit(API_SERVER, api.component().with(&[encrypting]), etcd_unit);

        let listen = self.address("flotilla")?;
        let serve = Serve {
            pki: pki.clone(),
            listen,
            advertise_url: format!("https://{listen}"),
            status_listen: self.address("flotilla-status")?,
            leader_identity: Some("flotilla-local".into()),
            all_features: self.state.all_features,
        };
        self.unit("flotilla", serve.component(), Some(API_SERVER));
        // Its garbage collector looks for new kinds only twice a minute, so ours must be there when it starts.
        self.controllers("kube-controller-manager", role, pki, "flotilla")
    }

    fn members(&mut self) -> Result<()> {
        if self.state.members == 0 {
            return Ok(());
        }
        let etcd = self.etcd(MEMBERS_ETCD)?;
        self.layout.members_etcd = Some(etcd.access("/"));
        let role = if self.state.bare_members { Role::BareMember } else { Role::Member };
        for number in 1..=self.state.members {
            let name = member_name(number);
            let pki = self.pki(&name, sets::member(&name, &self.hosts));
            let (listen, etcd) = (self.address(&name)?, etcd.access(&format!("/{name}")));
            let api = ApiServer { role, pki: pki.clone(), listen, etcd };
            self.endpoint(&name, &api, &[sets::NODES, sets::ADMIN]);
            self.unit(&name, api.component(), Some(MEMBERS_ETCD));
            let metrics = (role == Role::Member).then(|| self.address(&format!("{name}-metrics"))).transpose()?;
            self.unit(&format!("{name}-nodes"), components::simulated_nodes(&pki, listen.port(), metrics), Some(&name));
            let (agent, registration) = (agent_name(&name), agent_kubeconfig(self.dir, &name));
            // The port is taken before the registration, while the state is still to be saved.
            if self.state.pull.contains(&number) || registration.exists() {
                let component = components::agent(&name, &pki, &registration, self.address(&agent)?);
                registration.exists().then(|| self.unit(&agent, component, Some(&name)));
            }
            self.controllers(&format!("{name}-controllers"), role, pki, &name)?;
        }
        Ok(())
    }

    fn etcd(&mut self, name: &str) -> Result<Etcd> {
        let etcd = Etcd {
            data_dir: self.dir.data(name),
            pki: self.pki(name, sets::etcd(name, &self.hosts)),
            address: LOOPBACK,
            client_port: self.address(name)?.port(),
            peer_port: self.address(&format!("{name}-peer"))?.port(),
        };
        // The most that etcd recommends. Its default is full at some 40,000 templates, and a file takes only what it holds.
        self.unit(name, etcd.component().with(&[flag("quota-backend-bytes", 8_u64 << 30)]), None);
        Ok(etcd)
    }

    fn controllers(&mut self, name: &str, role: Role, pki: Mount, after: &str) -> Result<()> {
        let manager = ControllerManager { role, pki, listen: self.address(name)?, leader_elect: false };
        self.unit(name, manager.component(), Some(after));
        Ok(())
    }

    fn endpoint(&mut self, context: &str, api: &ApiServer, clients: &[&'static str]) {
        self.layout.endpoints.push(Endpoint {
            context: context.into(),
            url: format!("https://{}", api.listen),
            pki: api.pki.clone(),
            clients: [&[sets::CONTROLLER_MANAGER], clients].concat(),
        });
    }

    fn pki(&mut self, part: &str, set: Set) -> Mount {
        self.layout.certificates.push((self.dir.pki(part), set));
        self.dir.pki(part)
    }

    fn unit(&mut self, name: &str, component: Component, after: Option<&str>) {
        self.layout.units.push(Unit { name: name.into(), component, after: after.map(Into::into) });
    }

    fn address(&mut self, name: &str) -> Result<SocketAddr> {
        Ok(SocketAddr::new(LOOPBACK, ports::assign(&mut self.state.ports, name)?))
    }
}
