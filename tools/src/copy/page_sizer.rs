//! Sizes pages. A command can limit its reply only by count, so the count follows the size of what came last.

const PAGE_BYTES: usize = 1 << 20;
const FIRST_COUNT: usize = 32;
const MAX_COUNT: usize = 4096;

pub struct PageSizer {
    count: usize,
}

impl PageSizer {
    /// For items of unknown size.
    pub fn for_unknown_size() -> Self {
        Self { count: 1 }
    }

    /// For items that have been about `bytes` each.
    pub fn for_item_bytes(bytes: usize) -> Self {
        Self {
            count: (PAGE_BYTES / bytes.max(1)).clamp(1, FIRST_COUNT),
        }
    }

    pub fn get_count(&self) -> usize {
        self.count
    }

    /// Records that a page of [`Self::get_count`] took `bytes`.
    pub fn record_page_bytes(&mut self, bytes: usize) {
        self.count =
            (self.count * PAGE_BYTES / bytes.max(1)).clamp(1, MAX_COUNT.min(self.count * 8));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn page_size_converges_to_page_bytes_for_any_item_size() {
        let mut page_sizer = PageSizer::for_unknown_size();
        for (item_bytes, count) in [
            (10, MAX_COUNT),
            (PAGE_BYTES / 4, 4),
            (PAGE_BYTES * 9, 1),
            (1024, 1024),
        ] {
            (0..5).for_each(|_| page_sizer.record_page_bytes(page_sizer.get_count() * item_bytes));
            assert_eq!(page_sizer.get_count(), count);
        }
    }
}
