#![no_main]

#[allow(dead_code, reason = "each target runs its own share of the checks")]
#[path = "../../tests/checks/mod.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| checks::table(input));
