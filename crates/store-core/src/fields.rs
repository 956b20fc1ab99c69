//! The one bounded reader of stored bytes. Numbers are little-endian.

/// Takes fields from the front of some bytes. Each call gives `None` if too few are left.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

macro_rules! numbers {
    ($($name:ident),*) => {$(
        #[doc = concat!("A `", stringify!($name), "`.")]
        #[inline]
        pub fn $name(&mut self) -> Option<$name> {
            self.array().map($name::from_le_bytes)
        }
    )*};
}

impl<'a> Reader<'a> {
    numbers!(u8, u16, u32, u64);

    /// The next `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    /// A 32-bit length, and that many bytes.
    #[inline]
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let len = self.u32()?;
        self.take(len as usize)
    }

    /// Whether all has been read.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Appends what [`Reader::sized`] reads.
#[inline]
pub fn push_sized(out: &mut alloc::vec::Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}
