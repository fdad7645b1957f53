//! A map with both names and numeric IDs as keys, for a stream's groups and a group's consumers. Records use the IDs.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use crate::types::data_type::Name;

#[derive(Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "Id: Deserialize<'de> + Ord, T: Deserialize<'de>"))]
pub struct NameIdMap<Id, T> {
    ids_by_name: BTreeMap<Name, Id>,
    members: BTreeMap<Id, (Name, Box<T>)>,
}

impl<Id, T> Default for NameIdMap<Id, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Id, T> NameIdMap<Id, T> {
    pub const fn new() -> Self {
        Self {
            ids_by_name: BTreeMap::new(),
            members: BTreeMap::new(),
        }
    }
}

impl<Id: Copy + Ord + From<u32> + Into<u32>, T> NameIdMap<Id, T> {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Returns an ID, from 1, that no member has.
    pub fn find_unused_id(&self) -> Id {
        let after_last = self
            .members
            .last_key_value()
            .map_or(Some(1), |(&last, _)| last.into().checked_add(1));
        let unused = || (1..u32::MAX).find(|&number| !self.members.contains_key(&number.into()));
        after_last
            .or_else(unused)
            .expect("four billion members do not fit in memory")
            .into()
    }

    pub fn get_id(&self, name: &[u8]) -> Option<Id> {
        self.ids_by_name.get(name).copied()
    }

    pub fn get_name(&self, id: Id) -> Option<&Name> {
        self.members.get(&id).map(|member| &member.0)
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        self.members.get(&id).map(|member| &*member.1)
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.members.get_mut(&id).map(|member| &mut *member.1)
    }

    /// The members in order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, Id, &T)> {
        self.ids_by_name
            .iter()
            .filter_map(|(name, &id)| Some((name, id, self.get(id)?)))
    }

    /// The members whose names follow `after`, in order of their names.
    pub fn iter_after(&self, after: Option<&[u8]>) -> impl Iterator<Item = (&Name, &T)> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.ids_by_name
            .range::<[u8], _>((start, Bound::Unbounded))
            .filter_map(|(name, &id)| Some((name, self.get(id)?)))
    }

    pub fn iter_by_id(&self) -> impl Iterator<Item = (Id, &T)> {
        self.members.iter().map(|(&id, member)| (id, &*member.1))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.members.values().map(|member| &*member.1)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.members.values_mut().map(|member| &mut *member.1)
    }

    pub fn insert(&mut self, id: Id, name: &[u8], member: T) {
        let name = Name::from(name);
        self.ids_by_name.insert(name.clone(), id);
        self.members.insert(id, (name, Box::new(member)));
    }

    pub fn remove(&mut self, id: Id) -> Option<Box<T>> {
        let (name, member) = self.members.remove(&id)?;
        self.ids_by_name.remove(&name);
        Some(member)
    }
}
