#![no_main]

use slalom_fuzz::CONFIGURATION as TARGET;

libfuzzer_sys::fuzz_target!(init: TARGET.sow(), |input: &[u8]| (TARGET.run)(input));
