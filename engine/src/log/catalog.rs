//! The log's segments in order.

use std::ops::Index;
use std::sync::Arc;

use super::directory::SegmentId;
use super::segment::Segment;

/// An immutable list of segments. Adding one copies only `recent`, however many the manifest lists.
#[derive(Clone)]
pub struct Catalog {
    /// The generation of the manifest that `listed` is from.
    pub generation: u64,
    /// The sealed segments that the manifest lists.
    pub listed: Arc<[Arc<Segment>]>,
    /// The segments that a restart would replay, and the preallocated one.
    pub recent: Vec<Arc<Segment>>,
}

impl Catalog {
    pub fn len(&self) -> usize {
        self.listed.len() + self.recent.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&Arc<Segment>> {
        self.listed
            .get(index)
            .or_else(|| self.recent.get(index - self.listed.len()))
    }

    /// The number of leading segments for which `is_leading` holds.
    #[inline]
    pub fn partition_point(&self, is_leading: impl Fn(&Arc<Segment>) -> bool) -> usize {
        match self.recent.partition_point(&is_leading) {
            0 => self.listed.partition_point(is_leading),
            count => self.listed.len() + count,
        }
    }

    /// The index of a segment in `listed`, which is also its index in the manifest.
    pub fn find_listed(&self, id: SegmentId) -> Option<usize> {
        self.listed
            .binary_search_by_key(&id, |segment| segment.id)
            .ok()
    }
}

impl Index<usize> for Catalog {
    type Output = Arc<Segment>;

    #[inline]
    fn index(&self, index: usize) -> &Arc<Segment> {
        self.get(index).expect("the index is from this catalog")
    }
}
