#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rdmactl::fuzzing::pci_functions(bytes));
