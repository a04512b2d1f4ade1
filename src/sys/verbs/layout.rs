//! Has the C compiler check `abi.rs` against the real headers.

use super::abi;
use crate::sys::headers;

pub struct Layout {
    pub name: &'static str,
    pub size: usize,
    pub alignment: usize,
    /// Name, offset and size.
    pub fields: Vec<(&'static str, usize, usize)>,
}

/// Only the libraries allocate these, and we declare just their first fields.
const PREFIXES: [&str; 4] =
    ["struct ibv_cq", "struct ibv_qp", "struct rdma_cm_id", "struct rdma_cm_event"];
/// Newer headers append to these, and the call that fills them is told our size.
const SIZED_BY_CALLER: [&str; 2] = ["struct ibv_device_attr_ex", "struct ibv_port_attr"];
/// Newer headers prepend to this, so its offsets count from the end.
const GROWS_AT_FRONT: &str = "struct verbs_context";

fn claims(layout: &Layout) -> Vec<String> {
    let Layout { name, size, alignment, fields } = layout;
    let grows =
        PREFIXES.contains(name) || SIZED_BY_CALLER.contains(name) || *name == GROWS_AT_FRONT;
    let mut claims = vec![
        format!("sizeof({name}) {} {size}", if grows { ">=" } else { "==" }),
        format!("_Alignof({name}) == {alignment}"),
    ];
    for (field, offset, length) in fields.iter().filter(|(field, ..)| !field.starts_with('_')) {
        claims.push(format!("sizeof((({name} *)0)->{field}) == {length}"));
        claims.push(match *name {
            GROWS_AT_FRONT => {
                format!("sizeof({name}) - offsetof({name}, {field}) == {}", size - offset)
            }
            _ => format!("offsetof({name}, {field}) == {offset}"),
        });
    }
    claims
}

#[test]
fn matches_the_real_header() {
    let mut all: Vec<String> = abi::layouts().iter().flat_map(claims).collect();
    all.extend(abi::CONSTANTS.iter().map(|(name, value)| {
        let prefix = if name.starts_with("RDMA_") { "" } else { "IBV_" };
        format!("{prefix}{name} == {value}")
    }));
    all.push(format!("(size_t)__VERBS_ABI_IS_EXTENDED == {}u", abi::ABI_IS_EXTENDED));
    headers::require("rdma/rdma_cma.h", &all);
}

#[test]
fn a_misplaced_field_is_noticed() {
    let wrong =
        Layout { name: "struct ibv_sge", size: 16, alignment: 8, fields: vec![("lkey", 8, 4)] };
    assert!(
        headers::compile("rdma/rdma_cma.h", &claims(&wrong)).unwrap_err().contains("lkey) == 8")
    );
}
