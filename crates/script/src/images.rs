//! The states in which programs have been compiled but have not run.

use std::collections::BTreeMap;

use crate::machine::{Heap, Image};

/// Keeps the images that were used last. A program without one is compiled again.
pub(crate) struct Images {
    /// The state with the libraries only.
    pub blank: Option<Image>,
    /// By program, with the time of the last use.
    programs: BTreeMap<u64, (Image, u64)>,
    time: u64,
    size: usize,
    limit: usize,
}

impl Images {
    pub fn new(limit: usize) -> Self {
        Self { blank: None, programs: BTreeMap::new(), time: 0, size: 0, limit }
    }

    /// The program's own image and true, or else the blank one.
    pub fn nearest(&mut self, program: u64) -> (Option<&Image>, bool) {
        let Some((image, used)) = self.programs.get_mut(&program) else {
            return (self.blank.as_ref(), false);
        };
        self.time += 1;
        *used = self.time;
        (Some(image), true)
    }

    /// Keeps the image of a program, or the blank one, if there is room.
    pub fn add(&mut self, heap: &mut Heap, program: Option<u64>, image: Image) {
        while self.size + image.size() > self.limit
            && let Some((&oldest, _)) = self.programs.iter().min_by_key(|(_, (_, used))| *used)
        {
            self.size -= self.programs.remove(&oldest).map_or(0, |(image, _)| image.size());
        }
        if self.size + image.size() > self.limit || !heap.keep(self.size + image.size()) {
            heap.keep(self.size);
            return;
        }
        (self.size, self.time) = (self.size + image.size(), self.time + 1);
        match program {
            Some(program) => drop(self.programs.insert(program, (image, self.time))),
            None => self.blank = Some(image),
        }
    }

    pub fn clear(&mut self, heap: &mut Heap) {
        if !self.programs.is_empty() {
            self.programs.clear();
            self.size = self.blank.as_ref().map_or(0, Image::size);
            heap.keep(self.size);
        }
    }
}
