//! A sorted list of slots in about five bytes each. The keys stay in the slab, which a B-tree would have to copy.

/// The index of an item in its slab.
pub type Slot = u32;

const CHUNK_SLOTS: usize = 256;

/// Non-empty chunks, whose concatenation is sorted.
#[derive(Debug, Default)]
pub struct Order(Vec<Vec<Slot>>);

impl Order {
    pub fn from_sorted(slots: &[Slot]) -> Self {
        Self(slots.chunks(CHUNK_SLOTS).map(<[Slot]>::to_vec).collect())
    }

    pub fn first(&self) -> Option<Slot> {
        self.0.first()?.first().copied()
    }

    pub fn last(&self) -> Option<Slot> {
        self.0.last()?.last().copied()
    }

    /// The slots from the first for which `below` is false.
    pub fn iter_from(&self, below: impl Fn(Slot) -> bool) -> impl Iterator<Item = Slot> {
        let (chunk, nth) = self.partition(below);
        let first = self.0.get(chunk).map_or(&[][..], |first| &first[nth..]);
        first
            .iter()
            .chain(self.0.iter().skip(chunk + 1).flatten())
            .copied()
    }

    /// Returns the last slot for which `below` is true, and the first for which it is false.
    pub fn around(&self, below: impl Fn(Slot) -> bool) -> (Option<Slot>, Option<Slot>) {
        let (chunk, nth) = self.partition(below);
        let before = match nth {
            0 => chunk
                .checked_sub(1)
                .and_then(|previous| self.0[previous].last().copied()),
            _ => Some(self.0[chunk][nth - 1]),
        };
        (before, self.0.get(chunk).map(|chunk| chunk[nth]))
    }

    pub fn insert<K: Ord>(&mut self, slot: Slot, key_of: impl Fn(Slot) -> K) {
        let key = key_of(slot);
        let (place, nth) = self.partition(|other| key_of(other) < key);
        if let Some(chunk) = self.0.get_mut(place) {
            chunk.insert(nth, slot);
            if chunk.len() >= CHUNK_SLOTS {
                let upper = chunk.split_off(CHUNK_SLOTS / 2);
                chunk.shrink_to_fit();
                self.0.insert(place + 1, upper);
            }
        } else if let Some(last) = self.0.last_mut().filter(|last| last.len() < CHUNK_SLOTS) {
            last.push(slot);
        } else {
            self.0.push(vec![slot]);
        }
    }

    pub fn remove<K: Ord>(&mut self, slot: Slot, key_of: impl Fn(Slot) -> K) {
        let key = key_of(slot);
        let (place, nth) = match self.0.last() {
            Some(last) if last.last() == Some(&slot) => (self.0.len() - 1, last.len() - 1),
            _ => self.partition(|other| key_of(other) < key),
        };
        let removed = self.0[place].remove(nth);
        debug_assert_eq!(
            removed, slot,
            "keys are unique, and do not change while they are listed"
        );
        if self.0[place].is_empty() {
            self.0.remove(place);
        }
    }

    /// Returns the chunk index and the offset of the first slot for which `below` is false.
    /// It takes constant time at both ends of the list.
    fn partition(&self, below: impl Fn(Slot) -> bool) -> (usize, usize) {
        if self.last().is_none_or(&below) {
            return (self.0.len(), 0);
        }
        if !below(self.0[0][0]) {
            return (0, 0);
        }
        let last = self.0.len() - 1;
        let chunk = if below(self.0[last][0]) {
            last
        } else {
            self.0
                .partition_point(|chunk| below(chunk[chunk.len() - 1]))
        };
        (chunk, self.0[chunk].partition_point(|&slot| below(slot)))
    }
}
