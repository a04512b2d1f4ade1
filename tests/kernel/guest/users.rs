//! Users that a change could cut off.

use std::fs::File;
use std::net::{TcpListener, TcpStream};

use nix::sched::{CloneFlags, setns};

use super::{Background, Guest};

/// Both ends of a TCP connection.
pub struct Connection(TcpStream, TcpStream);

impl Connection {
    fn at(address: &str) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        Self(client, listener.accept().unwrap().0)
    }
}

fn inside<T: Send>(namespace: &str, job: impl FnOnce() -> T + Send) -> T {
    let enter = || {
        if !namespace.is_empty() {
            let file = File::open(format!("/run/netns/{namespace}")).unwrap();
            setns(file, CloneFlags::CLONE_NEWNET).unwrap();
        }
        job()
    };
    std::thread::scope(|scope| scope.spawn(enter).join().unwrap())
}

/// A disk over NVMe/RDMA, with its target on this host. Dropping it frees their modules.
pub struct Disk<'a>(&'a Guest);

impl Disk<'_> {
    #[track_caller]
    pub fn assert_readable(&self) {
        self.0.sh("timeout 20 dd if=/dev/nvme0n1 of=/dev/null iflag=direct bs=4096 count=1");
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        self.0.try_sh(
            "set +e; echo 1 >/sys/class/nvme/nvme0/delete_controller
             cd /sys/kernel/config/nvmet; rm ports/1/subsystems/disk
             rmdir ports/1 subsystems/disk/namespaces/1 subsystems/disk",
        );
    }
}

impl Guest {
    /// A process that only holds the first device's descriptor, which RDMA netlink does not list.
    pub fn hold_device(&self) -> Background {
        self.hold_node("uverbs0")
    }

    /// The same for a device by its name.
    pub fn hold(&self, device: &str) -> Background {
        let file = self.sh(&format!("grep -lx {device} /sys/class/infiniband_verbs/*/ibdev"));
        self.hold_node(file.rsplit('/').nth(1).unwrap())
    }

    fn hold_node(&self, node: &str) -> Background {
        let holder = self.spawn(&format!("exec sleep 600 </dev/infiniband/{node}"));
        self.wait_until("it holds the device", || {
            self.read(format!("/proc/{}/comm", holder.pid())) == "sleep"
        });
        holder
    }

    /// Connects a local address to itself.
    pub fn connect(&self, address: &str) -> Connection {
        Connection::at(address)
    }

    /// The same in a namespace that `ip netns` has named.
    pub fn connect_in(&self, namespace: &str, address: &str) -> Connection {
        inside(namespace, || Connection::at(address))
    }

    /// From one such namespace, or from ours if it is "", to an address in another.
    pub fn connect_across(&self, from: &str, to: &str, address: &str) -> Connection {
        let listener = inside(to, || TcpListener::bind((address, 0)).unwrap());
        let client = inside(from, || TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        Connection(client, listener.accept().unwrap().0)
    }

    /// Exports a file at a local IPv4 address that has an RDMA device, and connects to it.
    pub fn connect_disk(&self, address: &str) -> Disk<'_> {
        self.wait_for_gid("", address);
        let disk = Disk(self);
        self.sh(&format!(
            "modprobe -a nvmet-rdma nvme-rdma; truncate -s 16M /tmp/disk
             mount -t configfs none /sys/kernel/config; cd /sys/kernel/config/nvmet
             mkdir subsystems/disk subsystems/disk/namespaces/1 ports/1
             echo 1 >subsystems/disk/attr_allow_any_host
             (cd subsystems/disk/namespaces/1; echo /tmp/disk >device_path; echo 1 >buffered_io; echo 1 >enable)
             cd ports/1
             echo rdma >addr_trtype; echo ipv4 >addr_adrfam; echo {address} >addr_traddr; echo 4420 >addr_trsvcid
             ln -s ../../subsystems/disk subsystems/disk
             echo transport=rdma,traddr={address},trsvcid=4420,nqn=disk >/dev/nvme-fabrics"
        ));
        self.wait_until("the disk appears", || File::open("/dev/nvme0n1").is_ok());
        disk.assert_readable();
        disk
    }

    /// `prefix` is shell text that enters the address's namespace, if it is in another.
    pub fn wait_for_gid(&self, prefix: &str, address: &str) {
        let [a, b, c, d] = address.parse::<std::net::Ipv4Addr>().unwrap().octets();
        let search = format!(
            "{prefix} sh -c 'grep -qs ffff:{a:02x}{b:02x}:{c:02x}{d:02x} /sys/class/infiniband/*/ports/1/gids/[0-9]'"
        );
        self.wait_until("the address has a GID", || self.try_sh(&search).code == 0);
    }
}
