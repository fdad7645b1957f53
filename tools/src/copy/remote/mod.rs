//! The two servers, as a client sees them. Only a [`Target`] has a method that writes.

mod endpoint;
mod identity;
mod keys;
mod page;
mod reply;
mod server;
mod snapshot;
mod store;
mod tls;

pub use endpoint::Endpoint;
pub use identity::connect_servers;
pub use page::{Entry, PageItem, PageRequest, Pending};
pub use reply::{Name, ReplyMap};
pub use server::{ReadOnly, Server, Source, Target, Writable};
pub use snapshot::{Group, KeyState, Snapshot, is_replaced};
pub use store::{Revision, STORE_TYPE, StoreDigest, StoreKeyState, StoreSummary};
pub use tls::TlsOptions;
