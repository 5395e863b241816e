//! glue TYPE OPERATION: for each line of hex operands, the result in hex.
use std::io::{stdin, stdout, BufWriter, Write};

macro_rules! answer {
    ($type:ty, $operation:expr, $bits:expr) => {{
        let at = |index: usize| <$type>::from_bits($bits[index] as u16);
        match $operation {
            "from_f32" => <$type>::from_f32(f32::from_bits($bits[0] as u32)).to_bits().into(),
            "from_f64" => <$type>::from_f64(f64::from_bits($bits[0])).to_bits().into(),
            "to_f32" => at(0).to_f32().to_bits(),
            "add" => (at(0) + at(1)).to_bits().into(),
            "mul" => (at(0) * at(1)).to_bits().into(),
            "div" => (at(0) / at(1)).to_bits().into(),
            other => panic!("no operation {other}"),
        }
    }};
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let mut out = BufWriter::new(stdout());
    for line in stdin().lines() {
        let bits: Vec<u64> = line.unwrap().split(' ').map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
        let code: u32 = match arguments[1].as_str() {
            "f16" => answer!(half::f16, arguments[2].as_str(), bits),
            _ => answer!(half::bf16, arguments[2].as_str(), bits),
        };
        writeln!(out, "{code:x}").unwrap();
    }
}
