//! Looks for instructions that fault in an enclave. The emulator would run them without a word.
//!
//! The linker has dropped what nothing refers to, so all code that is left counts as reachable.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::process::{Run, command};

/// What may cause a VM exit, do I/O or change privilege, as `objdump -M intel` spells it.
/// RDTSC is legal only from SGX2 on. INT3 is legal, and pads functions.
const ILLEGAL: [&str; 29] = [
    "cpuid", "getsec", "rdpmc", "rdtsc", "rdtscp", "sgdt", "sidt", "sldt", "str", "vmcall",
    "vmfunc", "in", "ins", "out", "outs", "int", "into", "iret", "iretd", "iretq", "retf", "retfq",
    "lfs", "lgs", "lss", "syscall", "sysenter", "smsw", "encls",
];

/// The standard library's stub for whoever runs the ELF file as a program. It says not to, and
/// exits. An enclave is entered at `sgx_entry`, and nothing there refers to it.
/// The text that it prints lies just before it, where `objdump` takes it for code.
const OUTSIDE_ONLY: &str = "elf_entry";

pub fn check(elf: &Path) -> Result<()> {
    let mut objdump = command("objdump", "--disassemble --demangle --no-show-raw-insn -M intel");
    let listing =
        objdump.arg(elf).read().context("the scan needs objdump (on Debian, binutils)")?;
    ensure!(listing.contains("<sgx_entry>:"), "{} has no sgx_entry", elf.display());
    let found = illegal(&listing);
    ensure!(found.is_empty(), "the image would fault on hardware:\n{}", found.join("\n"));
    Ok(())
}

fn illegal(listing: &str) -> Vec<String> {
    let (mut function, mut found) = ("", Vec::new());
    for line in listing.lines() {
        if let Some((_, name)) = line.strip_suffix(">:").and_then(|line| line.split_once(" <")) {
            function = name;
        } else if let Some((_, instruction)) = line.split_once(":\t") {
            // Prefixes are words of their own. After `<` or `#` come names.
            let code = instruction.split(['<', '#']).next().unwrap_or_default();
            let is_illegal = |word: &str| {
                let loads_segment = ["ds,", "es,", "fs,", "gs,", "ss,"];
                ILLEGAL.contains(&word)
                    || word == "FWORD"
                    || loads_segment.iter().any(|register| word.starts_with(register))
            };
            let enters_stub =
                !instruction.contains('#') && instruction.contains(&format!("<{OUTSIDE_ONLY}"));
            if !function.starts_with(OUTSIDE_ONLY)
                && (enters_stub || code.split_whitespace().any(is_illegal))
            {
                found.push(format!("{} in {function}", code.trim()));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn illegal_instructions_are_found_everywhere_but_in_the_unreachable_stub() {
        let listing = "0000000000001000 <elf_entry>:\n    1000:\tsyscall\n\n\
            0000000000002000 <detect::features>:\n    2000:\tcpuid\n    2002:\tint3\n\
            2003:\tcall   3000 <core::str in>\n    2008:\trep outs dx,BYTE PTR ds:[rsi]\n\
            200a:\tmov    fs,eax\n    200c:\tmov    rax,QWORD PTR gs:0x10\n\
            2010:\tjmp    1000 <elf_entry>\n";
        let expected = ["cpuid", "rep outs dx,BYTE PTR ds:[rsi]", "mov    fs,eax", "jmp    1000"];
        let expected = expected.map(|code| format!("{code} in detect::features"));
        assert_eq!(super::illegal(listing), expected);
    }
}
