//! What the heap holds of a stream.

pub mod group;
pub mod group_set;
pub mod id_list;
pub mod idempotence;
pub mod ids;
pub mod name_id_map;
pub mod pel;
pub mod policy;
pub mod retention;
pub mod stream;
pub mod trim_scan;
