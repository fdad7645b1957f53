//! The total size of a directory's files, kept up to date so that asking for it costs nothing per file.

use hashbrown::HashMap;

use super::file_name::FileName;

#[derive(Debug, Default)]
pub struct Usage {
    sizes: HashMap<FileName, u64>,
    pub total_bytes: u64,
    /// Nothing is tracked until the total is first asked for.
    pub is_tracked: bool,
    /// Every file has been measured once.
    pub is_complete: bool,
}

impl Usage {
    /// Records the size of a file, or `None` if it is gone.
    pub fn set_size(&mut self, name: FileName, size: Option<u64>) {
        let previous = match size {
            Some(size) => self.sizes.insert(name, size),
            None => self.sizes.remove(&name),
        };
        self.total_bytes = self.total_bytes - previous.unwrap_or(0) + size.unwrap_or(0);
    }
}
