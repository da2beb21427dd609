//! A cluster that `up` did not make, of any Kubernetes version, for tests of `join`.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Context;
use flotilla_install::components::{ApiServer, Component, ControllerManager, Etcd, Mount, Role};
use flotilla_install::pki::{self, Bundle, Set, kubeconfig, sets};
use flotilla_local::free_address;
use time::OffsetDateTime;

use super::{Cluster, Sandbox, block_on, eventually, servers};

/// Runs its arguments until its input ends, which it does at the latest with the test run.
const TETHER: &str = r#""$@" & read -r _; kill -9 $!; wait"#;

pub struct Standalone {
    pub cluster: Cluster,
    pub kubeconfig: PathBuf,
    tethers: Vec<Child>,
}

impl Standalone {
    /// Starts the kube-apiserver and kube-controller-manager of `bin_dir`.
    pub fn start(sandbox: &Sandbox, bin_dir: &Path) -> Self {
        Self::with_controllers(sandbox, bin_dir, &[])
    }

    /// With these controllers too, beside those that only keep house.
    pub fn with_controllers(sandbox: &Sandbox, bin_dir: &Path, controllers: &[&str]) -> Self {
        Self::with_arguments(sandbox, bin_dir, controllers, &[])
    }

    /// And with these arguments for the API server.
    pub fn with_arguments(sandbox: &Sandbox, bin_dir: &Path, controllers: &[&str], arguments: &[String]) -> Self {
        let hosts = [Ipv4Addr::LOCALHOST.to_string()];
        let [client, peer, api, health] = [(); 4].map(|()| free_address().unwrap());

        let (etcd_pki, _) = issue(&sandbox.path("standalone/etcd"), &sets::etcd("standalone etcd", &hosts));
        let (pki, bundle) = issue(&sandbox.path("standalone/pki"), &sets::member("standalone", &hosts));
        for leaf in [sets::ADMIN, sets::CONTROLLER_MANAGER] {
            let config = kubeconfig::new("standalone", &format!("https://{api}"), &bundle, leaf).unwrap();
            fs::write(pki.kubeconfig(leaf), config.to_string()).unwrap();
        }
        let kubeconfig = PathBuf::from(pki.kubeconfig(sets::ADMIN));
        let mut this = Self { cluster: Cluster::connect(&kubeconfig, "standalone"), kubeconfig, tethers: Vec::new() };

        let data_dir = sandbox.path("standalone/data").display().to_string();
        let etcd =
            Etcd { data_dir, pki: etcd_pki, address: client.ip(), client_port: client.port(), peer_port: peer.port() };
        let server =
            ApiServer { role: Role::BareMember, pki: pki.clone(), listen: api, etcd: etcd.access("/registry") };
        let manager = ControllerManager { role: Role::BareMember, pki, listen: health, leader_elect: false };
        this.run(sandbox, &servers()["etcd"], &etcd.component());
        this.run(sandbox, &bin_dir.join("kube-apiserver"), &server.component().with(arguments));
        eventually("the standalone API server", || Ok(block_on(this.cluster.client.get("/readyz", "*/*"))?));
        let mut manager = manager.component();
        manager.args.extend(controllers.iter().map(|name| format!("--controllers={name}")));
        // Until 1.22 it also listens without TLS, on one fixed port of every address.
        let version = block_on(this.cluster.client.version()).unwrap();
        manager.args.extend((version.minor() < 22).then(|| "--port=0".into()));
        this.run(sandbox, &bin_dir.join("kube-controller-manager"), &manager);
        eventually("the standalone controller manager", || {
            let log = || fs::read_to_string(sandbox.path("standalone/kube-controller-manager.log")).unwrap();
            TcpStream::connect(health).with_context(log)
        });
        this
    }

    fn run(&mut self, sandbox: &Sandbox, program: &Path, component: &Component) {
        self.tethers.push(tether(sandbox, program, component));
    }
}

/// Runs a component until the child is waited for, or dropped.
pub fn tether(sandbox: &Sandbox, program: &Path, component: &Component) -> Child {
    let log = File::create(sandbox.path(&format!("standalone/{}.log", component.program.name()))).unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", TETHER, "tether"]).arg(program).args(&component.args).envs(super::sandbox::THRIFT);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap()
}

impl Drop for Standalone {
    fn drop(&mut self) {
        // Waiting closes the input first.
        self.tethers.iter_mut().for_each(|tether| drop(tether.wait()));
    }
}

/// Writes a new set of certificates into `folder`.
pub fn issue(folder: &Path, set: &Set) -> (Mount, Bundle) {
    fs::create_dir_all(folder).unwrap();
    let bundle: Bundle = pki::refresh(set, &Bundle::new(), OffsetDateTime::now_utc()).unwrap().into_iter().collect();
    bundle.iter().for_each(|(name, pem)| fs::write(folder.join(name), pem).unwrap());
    (Mount(folder.display().to_string()), bundle)
}
