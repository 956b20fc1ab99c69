//! How a file comes to be: under another name, until it is whole and synced. So a file under its
//! real name always has a whole header, and a crash never looks like damage.

use std::sync::Arc;

use crate::chain::Id;
use crate::header::{Contents, Header};
use crate::names::Name;
use crate::{Escrow, Failure, File, Storage, Surroundings};

/// A file that is not yet published. It is removed when it is dropped.
pub(crate) struct Draft {
    storage: Arc<dyn Storage>,
    pub header: Header,
    pub file: Arc<dyn File>,
    published: bool,
}

impl Draft {
    pub fn begin(
        surroundings: &Surroundings,
        escrow: Option<&dyn Escrow>,
        identity: (Id, Name),
        contents: &Contents<'_>,
    ) -> Result<Self, Failure> {
        let (header, bytes) = Header::seal(&*surroundings.sealer, escrow, identity, contents)?;
        let (storage, name) = (Arc::clone(&surroundings.storage), header.name);
        let file = storage.create(&name.unfinished());
        let file = file.map_err(|error| Failure::disk("create", name, &error))?.into();
        let draft = Self { storage, header, file, published: false };
        draft.file.write_at(0, &bytes).map_err(|error| Failure::disk("write", name, &error))?;
        Ok(draft)
    }

    pub fn sync(self) -> Result<Synced, Failure> {
        self.file.sync().map_err(|error| Failure::disk("sync", self.header.name, &error))?;
        Ok(Synced(self))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.published {
            // The next start removes what is left.
            let _ = self.storage.remove(&self.header.name.unfinished());
        }
    }
}

/// A draft that would survive a crash.
pub(crate) struct Synced(Draft);

impl Synced {
    /// Gives it its name. After an error it may have that name or not, now or after a crash.
    pub fn publish(mut self) -> Result<(Header, Arc<dyn File>), Failure> {
        let Draft { storage, header, file, published } = &mut self.0;
        let failed = |error| Failure::disk("publish", header.name, &error);
        storage.rename(&header.name.unfinished(), &header.name.to_string()).map_err(failed)?;
        *published = true;
        storage.sync().map_err(failed)?;
        Ok((header.clone(), Arc::clone(file)))
    }
}
