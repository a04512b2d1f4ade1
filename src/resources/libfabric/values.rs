//! The values that libfabric reads as they are meant. It reports no other: it takes `4G` for 4.

use crate::model::{Code, Finding, scalar};
use crate::sys::libraries::fabric::SettingType;

/// As `fi_param_get` reads them: numbers with `strtol` in base 0, and eight words for a switch.
pub fn misfit(name: &str, value: &str, kind: SettingType) -> Option<Finding> {
    let (least, most) = match kind {
        SettingType::Bool => return misfit_of_switch(name, value),
        SettingType::Int => (i32::MIN.into(), i32::MAX.into()),
        // A negative size wraps around, and -1 is the usual way to say "no limit".
        SettingType::SizeT => (-1, i64::MAX.into()),
    };
    let fits = |number: &i128| (least..=most).contains(number);
    // libfabric reads with strtol, to which a leading zero means octal.
    let digits = value.trim().trim_start_matches(['-', '+']);
    let is_octal = digits.starts_with('0') && digits.bytes().all(|own| own.is_ascii_digit());
    let is_plain = !value.contains(['_', '.']);
    let hint = match scalar::integer(value) {
        _ if is_octal && !matches!(digits.parse(), Ok(0..8_u64)) => {
            "libfabric reads a number with a leading zero as octal; remove the zero".to_owned()
        }
        Ok(number) if fits(&number) && is_plain => return None,
        Ok(number) if fits(&number) => format!("write {number}"),
        Ok(_) => format!("use {least} to {most}"),
        Err(hint) => {
            let meant = with_unit(value).or(scalar::boolean(value).map(i128::from)).filter(fits);
            meant.map_or(hint, |number| format!("write {number}"))
        }
    };
    let message = format!("{name} is a whole number, and libfabric would misread {value:?}");
    Some(Finding::blocker(Code::LibfabricInvalidValue, message).hint(hint))
}

fn misfit_of_switch(name: &str, value: &str) -> Option<Finding> {
    let hint = match scalar::boolean(value) {
        Some(_) if !["y", "n"].iter().any(|own| value.eq_ignore_ascii_case(own)) => return None,
        Some(is_on) => format!("write {}", u8::from(is_on)),
        None => "write 1 or 0".to_owned(),
    };
    let message = format!("{name} is a switch, and libfabric would ignore {value:?}");
    Some(Finding::blocker(Code::LibfabricInvalidValue, message).hint(hint))
}

/// `4G`, `64 KiB` and the like, in bytes.
fn with_unit(value: &str) -> Option<i128> {
    let value = value.to_ascii_uppercase();
    let value = value.trim_end_matches('B').trim_end_matches('I');
    let (digits, unit) = value.split_at_checked(value.len().checked_sub(1)?)?;
    let power = "KMGT".find(unit)? + 1;
    Some(i128::from(digits.trim().parse::<u64>().ok()?) << (10 * power))
}

#[cfg(test)]
mod tests {
    use super::SettingType::{Bool, Int, SizeT};
    use super::*;

    #[test]
    fn takes_what_libfabric_reads_whole() {
        let values = [
            (Int, "0"),
            (Int, "-1"),
            (Int, "0x10"),
            (Int, "07"),
            (SizeT, "4294967296"),
            (Bool, "Off"),
        ];
        for (kind, value) in values {
            assert!(misfit("FI_A", value, kind).is_none(), "{value}");
        }
    }

    #[test]
    fn says_what_to_write_for_the_rest() {
        for (kind, value, hint) in [
            (SizeT, "4G", "write 4294967296"),
            (SizeT, "64 KiB", "write 65536"),
            (SizeT, "1_000", "write 1000"),
            (Int, "010", "leading zero"),
            (Int, "08", "leading zero"),
            (SizeT, "0900", "leading zero"),
            (Int, "true", "write 1"),
            (Int, "4294967296", "to 2147483647"),
            (Int, "4G", "only digits"),
            (Int, "é", "only digits"),
            (Bool, "y", "write 1"),
            (Bool, "2", "write 1 or 0"),
        ] {
            let said = misfit("FI_A", value, kind).unwrap().hint.unwrap();
            assert!(said.contains(hint), "{value}: {said}");
        }
    }
}
