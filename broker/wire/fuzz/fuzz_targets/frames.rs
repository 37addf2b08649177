#![no_main]

#[allow(dead_code, reason = "each target runs its own share of the checks")]
#[path = "../../tests/checks/mod.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    checks::frames(input);
    // As bare payloads too, which spares the fuzzer keeping a length and an end marker in step.
    checks::method(input);
    checks::header(input);
});
