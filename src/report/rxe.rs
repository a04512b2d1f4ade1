//! The table of `rxe_cfg status`, byte for byte, as scripts cut it by column.

use crate::model::text::printable;
use crate::model::{RdmaMtu, Seen};

const HEADER: [&str; 8] = ["Name", "Link", "Driver", "Speed", "NMTU", "IPv4_addr", "RDEV", "RMTU"];
const NO_ADDRESS: &str = "            ";

pub struct Row {
    pub name: String,
    pub carrier: bool,
    pub driver: Option<String>,
    pub megabits: Option<u32>,
    pub mtu: Option<u32>,
    pub address: Option<std::net::IpAddr>,
    pub device: Option<String>,
    /// Absent without a device that programs can open.
    pub rdma_mtu: Seen<RdmaMtu>,
}

/// The header, then a line for each row.
pub fn lines(rows: &[Row]) -> Vec<String> {
    let table: Vec<_> =
        [HEADER.map(str::to_owned)].into_iter().chain(rows.iter().map(fields)).collect();
    let mut widths = [0; HEADER.len()];
    for (column, field) in table.iter().flat_map(|fields| fields.iter().enumerate()) {
        if let Some(width) = widths.get_mut(column) {
            *width = field.chars().count().max(*width);
        }
    }
    let line = |fields: &[String; 8]| {
        let padded = fields.iter().zip(widths).map(|(field, width)| format!("{field:width$}  "));
        format!("  {}", padded.collect::<String>())
    };
    table.iter().map(line).collect()
}

fn fields(row: &Row) -> [String; 8] {
    let text =
        |text: Option<&String>| text.map(|text| printable(text).into_owned()).unwrap_or_default();
    let speed = match row.megabits {
        _ if !row.carrier => String::new(),
        None | Some(0) => String::new(),
        Some(megabits @ 1000..) => format!("{}GigE", megabits / 1000),
        Some(megabits) => format!("{megabits}Mb/s"),
    };
    // As ibv_devinfo prints it, with its tabs and the number that verbs has for the size.
    let rdma_mtu = match &row.rdma_mtu {
        Seen::Is(mtu) => format!("\t\t{} ({})", mtu.bytes(), (mtu.bytes() / 128).trailing_zeros()),
        Seen::Absent => String::new(),
        Seen::Unknown(_) => "(?)".to_owned(),
    };
    [
        text(Some(&row.name)),
        if row.carrier { "yes" } else { "no" }.to_owned(),
        text(row.driver.as_ref()),
        speed,
        row.mtu.map(|mtu| mtu.to_string()).unwrap_or_default(),
        row.address.map_or(NO_ADDRESS.to_owned(), |address| address.to_string()),
        text(row.device.as_ref()),
        rdma_mtu,
    ]
}
