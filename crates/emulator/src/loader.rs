//! Maps an image's pages into this process, with their permissions. They are never unmapped.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ops::Range;
use std::{io, ptr, slice};

use anyhow::{Context, Result, bail, ensure};
use sealkv_sealing::software::Fuses;
use sgx_isa::{Attributes, Miscselect, PageType, SecinfoFlags, Sigstruct};
use sgxs::loader::{Load, Mapping, MappingInfo, Tcs};
use sgxs::sgxs::{CanonicalSgxsReader, Meas, SgxsRead, SgxsWrite};

use crate::cpu::Cpu;
use crate::instructions;
use crate::signature::{Measurement, identify};

const PAGE: usize = 4096;
const NOT_AN_IMAGE: &str = "it is not an SGXS image";

pub struct Emulator(Cpu);

impl Emulator {
    pub fn new(fuses: Option<Fuses>) -> Result<Self> {
        instructions::check_cpu()?;
        Cpu::new(fuses).map(Self)
    }
}

#[derive(Debug)]
pub struct Place(Range<usize>);

impl MappingInfo for Place {
    fn address(&self) -> *mut c_void {
        self.0.start as _
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}

impl Tcs for Place {
    fn address(&self) -> *mut c_void {
        self.0.start as _
    }
}

impl Load for Emulator {
    type MappingInfo = Place;
    type Tcs = Place;

    fn load<R: SgxsRead>(
        &mut self,
        reader: &mut R,
        signature: &Sigstruct,
        _: Attributes,
        _: Miscselect,
    ) -> Result<Mapping<Self>> {
        let mut measurement = Measurement::default();
        let Pages { memory, runs } = Pages::read(reader, &mut measurement)?;
        let report = identify(measurement, signature)?;

        let base = memory.as_ptr() as usize;
        let whole = base..base + memory.len();
        let mut tcss = Vec::new();
        for (run, flags) in &runs {
            if is_tcs(*flags) {
                for page in run.clone().step_by(PAGE) {
                    instructions::prepare_tcs(&mut memory[page..page + PAGE], base);
                    tcss.push(Place(base + page..base + page + PAGE));
                }
            } else if flags.contains(SecinfoFlags::X) {
                instructions::shorten_exits(&mut memory[run.clone()]);
            }
        }
        ensure!(!tcss.is_empty(), "it has no thread");

        // What the image left out, such as the guards between stacks, must fault.
        protect(whole.clone(), SecinfoFlags::empty())?;
        for (run, flags) in runs {
            let flags = if is_tcs(flags) { SecinfoFlags::R } else { flags };
            protect(base + run.start..base + run.end, flags)?;
        }
        instructions::install(whole.clone(), self.0.admit(report))?;
        Ok(Mapping { info: Place(whole), tcss })
    }
}

fn is_tcs(flags: SecinfoFlags) -> bool {
    flags.page_type() == PageType::Tcs as u8
}

struct Pages {
    memory: &'static mut [u8],
    /// The offsets of neighbouring pages that have the same flags.
    runs: Vec<(Range<usize>, SecinfoFlags)>,
}

impl Pages {
    fn read(reader: &mut impl SgxsRead, measurement: &mut Measurement) -> Result<Self> {
        let mut reader = CanonicalSgxsReader::new(reader);
        let mut pages = Self { memory: &mut [], runs: Vec::new() };
        while let Some(record) = reader.read_meas().context(NOT_AN_IMAGE)? {
            match &record {
                Meas::ECreate(create) => pages.memory = reserve(create.size as usize)?,
                Meas::EAdd(page) => pages.add(page.offset as usize, page.secinfo.flags)?,
                Meas::EExtend { header, data } | Meas::Unmeasured { header, data } => {
                    let rest = pages.memory.get_mut(header.offset as usize..);
                    *rest.and_then(<[u8]>::first_chunk_mut).context(NOT_AN_IMAGE)? = *data;
                }
                _ => bail!(NOT_AN_IMAGE),
            }
            if !matches!(record, Meas::Unmeasured { .. }) {
                measurement.write_meas(&record)?;
            }
        }
        Ok(pages)
    }

    fn add(&mut self, offset: usize, flags: SecinfoFlags) -> Result<()> {
        ensure!(offset < self.memory.len() && offset.is_multiple_of(PAGE), NOT_AN_IMAGE);
        match self.runs.last_mut() {
            Some((run, same)) if run.end == offset && *same == flags => run.end += PAGE,
            _ => self.runs.push((offset..offset + PAGE, flags)),
        }
        Ok(())
    }
}

/// Zeroed memory that is aligned to its size, as SGX demands. Untouched pages cost nothing.
fn reserve(size: usize) -> Result<&'static mut [u8]> {
    ensure!(size.is_power_of_two() && (PAGE..=1 << 44).contains(&size), NOT_AN_IMAGE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new mapping, at a place that the kernel chooses, replaces nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), 2 * size, libc::PROT_NONE, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error()).context("cannot reserve its addresses");
    }
    let base = (start as usize).next_multiple_of(size);
    protect(base..base + size, SecinfoFlags::R | SecinfoFlags::W)?;
    // SAFETY: these bytes lie in the new mapping, which is writable and which nothing else knows.
    Ok(unsafe { slice::from_raw_parts_mut(base as *mut u8, size) })
}

fn protect(pages: Range<usize>, flags: SecinfoFlags) -> Result<()> {
    let rights = [
        (SecinfoFlags::R, libc::PROT_READ),
        (SecinfoFlags::W, libc::PROT_WRITE),
        (SecinfoFlags::X, libc::PROT_EXEC),
    ];
    let rights =
        rights.iter().filter(|(flag, _)| flags.contains(*flag)).map(|(_, right)| right).sum();
    // SAFETY: callers pass only pages of the enclave, and use no reference to them afterwards.
    if unsafe { libc::mprotect(pages.start as _, pages.len(), rights) } != 0 {
        return Err(io::Error::last_os_error()).context("cannot map its pages");
    }
    Ok(())
}
