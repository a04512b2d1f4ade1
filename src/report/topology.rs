//! Where adapters and GPUs are: under which NUMA node, root complex and PCIe switches.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::dot::quote;
use super::style::{Colour, paint};
use crate::catalog::Snapshot;
use crate::model::text::{count, printable};
use crate::model::{
    Device, DeviceName, Distance, Function, PciPath, PcieLink, PcieRate, PortState, Seen,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Numa,
    RootComplex,
    Switch,
    Gpu,
    Adapter,
}

#[derive(Serialize)]
struct Node {
    #[serde(rename = "type")]
    part: Part,
    /// A NUMA node's number, a root complex's bus, a PCI address, or nothing if that is unknown.
    id: Option<String>,
    /// Of the link above it.
    link: Option<Link>,
    #[serde(flatten)]
    leaf: Option<Leaf>,
    children: Vec<Node>,
}

#[derive(Serialize)]
struct Link {
    #[serde(flatten)]
    current: PcieRate,
    /// What both ends support, if that is more.
    supported: Option<PcieRate>,
    /// Whether ACS on the port above sends peer-to-peer traffic to the processor.
    acs_redirect: Option<bool>,
}

#[derive(Default, Serialize)]
struct Leaf {
    device: Option<DeviceName>,
    driver: Option<String>,
    virtual_functions: usize,
    gpu_distance: Option<Distance>,
    #[serde(skip)]
    state: String,
}

impl Node {
    fn new(part: Part, id: Option<String>, link: Option<&PcieLink<'_>>) -> Self {
        let link = link.and_then(|own| {
            Some(Link {
                current: *own.lower.current.get()?,
                supported: own.shortfall().ok().flatten().map(|(_, best)| best),
                acs_redirect: own.upper.and_then(|upper| upper.redirects),
            })
        });
        Self { part, id, link, leaf: None, children: Vec::new() }
    }

    fn title(&self) -> String {
        let id = self.id.as_deref().unwrap_or("unknown");
        let words = match (self.part, &self.leaf) {
            (Part::Numa, _) => vec!["NUMA node", id],
            (Part::RootComplex, _) => vec!["root complex", id],
            (Part::Gpu, Some(leaf)) => {
                vec!["GPU", id, leaf.driver.as_deref().unwrap_or("no driver")]
            }
            (_, Some(Leaf { device, state, .. })) => {
                vec![
                    device.as_deref().unwrap_or("adapter"),
                    self.id.as_deref().unwrap_or_default(),
                    state,
                ]
            }
            (_, None) => vec!["switch", id],
        };
        let functions =
            self.leaf.as_ref().map(|own| own.virtual_functions).filter(|&number| number > 0);
        let title = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        printable(&title).into_owned()
            + &functions.map(|own| format!(", {}", count(own, "VF"))).unwrap_or_default()
    }

    /// A GPU lowers its link's speed while it is idle.
    fn is_degraded(&self) -> bool {
        self.link.as_ref().is_some_and(|link| {
            link.supported
                .is_some_and(|best| self.part != Part::Gpu || link.current.width < best.width)
        })
    }

    fn link_text(&self) -> Option<String> {
        let Link { current, supported, acs_redirect } = self.link.as_ref()?;
        let supported = supported.map(|best| format!(", of {best}")).unwrap_or_default();
        let acs = if *acs_redirect == Some(true) { ", ACS redirects" } else { "" };
        Some(format!("{current}{supported}{acs}"))
    }
}

/// The NUMA nodes.
fn forest(snapshot: &Snapshot) -> Vec<Node> {
    let (devices, platform) = (&snapshot.topology.devices, &snapshot.platform);
    let mut roots = Vec::new();
    for gpu in platform.gpus.get().into_iter().flatten() {
        let leaf = Leaf { driver: gpu.driver.clone(), ..Leaf::default() };
        insert(&mut roots, &gpu.numa, Some(&gpu.pcie), Part::Gpu, leaf);
    }
    for adapter in &platform.bare_adapters {
        let state = "has no RDMA device".to_owned();
        let leaf = Leaf { driver: adapter.driver.clone(), state, ..Leaf::default() };
        insert(&mut roots, &adapter.numa, Some(&adapter.pcie), Part::Adapter, leaf);
    }
    let physical_of = |device: &Device| match &device.function {
        Seen::Is(Function::Virtual(address)) => {
            devices.iter().find(|(_, own)| own.is_physical() && own.pci.as_ref() == Some(address))
        }
        _ => None,
    };
    let mut functions = BTreeMap::new();
    devices
        .values()
        .filter_map(physical_of)
        .for_each(|(name, _)| *functions.entry(name).or_default() += 1);
    let hardware = devices.iter().filter(|(_, own)| own.software.get().is_none());
    for (name, device) in hardware.filter(|(_, own)| physical_of(own).is_none()) {
        let leaf = Leaf {
            device: Some(name.clone()),
            driver: device.driver.clone(),
            virtual_functions: functions.get(name).copied().unwrap_or_default(),
            gpu_distance: platform.gpu_distance(device).ok(),
            state: ports(device),
        };
        insert(&mut roots, &device.numa, device.pcie.get(), Part::Adapter, leaf);
    }
    sort(&mut roots);
    roots
}

fn ports(device: &Device) -> String {
    if device.timed_out.is_some() {
        return "did not answer".to_owned();
    }
    let ports = device.ports.values().map(|port| {
        let state = match (port.state.get(), port.rate.get()) {
            (Some(PortState::Active), Some(rate)) => format!("{rate} Gb/s"),
            (state, _) => state.map_or("unknown".to_owned(), ToString::to_string),
        };
        port.netdev.as_ref().map(|name| format!("{name} ")).unwrap_or_default() + &state
    });
    ports.collect::<Vec<_>>().join(", ")
}

fn insert(roots: &mut Vec<Node>, numa: &Seen<u32>, path: Option<&PciPath>, part: Part, leaf: Leaf) {
    let mut links = path.map(PciPath::links).unwrap_or_default();
    let own = links.pop();
    let numa = Node::new(Part::Numa, numa.get().map(u32::to_string), None);
    let root = path
        .and_then(|path| path.root.clone())
        .map(|bus| Node::new(Part::RootComplex, Some(bus), None));
    let switches = links
        .iter()
        .map(|link| Node::new(Part::Switch, Some(link.lower.address.clone()), Some(link)));
    let mut level = roots;
    for node in [numa].into_iter().chain(root).chain(switches) {
        let known = level.iter().position(|own| (own.part, &own.id) == (node.part, &node.id));
        let index = known.unwrap_or(level.len());
        level.extend(known.is_none().then_some(node));
        let Some(next) = level.get_mut(index) else { return };
        level = &mut next.children;
    }
    let address = path.map(|path| path.function.address.clone());
    level.push(Node { leaf: Some(leaf), ..Node::new(part, address, own.as_ref()) });
}

fn sort(nodes: &mut [Node]) {
    nodes.sort_by_cached_key(|node| {
        (node.id.is_none(), node.id.as_ref().map(String::len), node.id.clone())
    });
    nodes.iter_mut().for_each(|node| sort(&mut node.children));
}

/// The links stand in a column of their own.
pub fn text(snapshot: &Snapshot) -> String {
    const INDENT: usize = 4;
    fn width(node: &Node) -> usize {
        let below = node.children.iter().map(|own| width(own) + INDENT);
        below.fold(node.title().chars().count(), usize::max)
    }
    fn tree(node: &Node, width: usize) -> termtree::Tree<String> {
        let line = match node.link_text() {
            Some(link) if node.is_degraded() => {
                format!("{:width$}  {}", node.title(), paint(Colour::Red, &link))
            }
            Some(link) => format!("{:width$}  {link}", node.title()),
            None => node.title(),
        };
        let below = node.children.iter().map(|own| tree(own, width.saturating_sub(INDENT)));
        termtree::Tree::new(line).with_leaves(below)
    }
    let roots = forest(snapshot);
    let width = roots.iter().map(width).max().unwrap_or_default();
    let mut text: String = roots.iter().map(|root| tree(root, width).to_string()).collect();
    if roots.is_empty() {
        text += "No adapters and no GPUs.\n";
    } else if snapshot.platform.is_virtual {
        text += "This is a virtual machine, so the PCIe layout and link speeds shown may not be the real ones.\n";
    }
    text
}

pub fn json(host: &str, snapshot: &Snapshot) -> Value {
    json!({
        "format": super::json::FORMAT,
        "host": Some(host).filter(|name| !name.is_empty()),
        "virtual": snapshot.platform.is_virtual,
        "gpudirect": snapshot.platform.gpudirect.get(),
        "nodes": forest(snapshot),
    })
}

pub fn dot(snapshot: &Snapshot) -> String {
    fn add(node: &Node, lines: &mut Vec<String>) -> usize {
        let (id, shape) = (lines.len(), if node.leaf.is_some() { "box" } else { "ellipse" });
        lines.push(format!("  {id} [label=\"{}\", shape={shape}];\n", quote(&node.title())));
        for child in &node.children {
            let (below, label) = (add(child, lines), child.link_text().unwrap_or_default());
            let colour = if child.is_degraded() { ", color=red" } else { "" };
            lines.push(format!("  {id} -- {below} [label=\"{label}\"{colour}];\n"));
        }
        id
    }
    let mut lines = Vec::new();
    forest(snapshot).iter().for_each(|root| _ = add(root, &mut lines));
    format!("graph topology {{\n  rankdir=LR;\n{}}}\n", lines.concat())
}
