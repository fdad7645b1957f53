//! `penstock copy`, between two Penstocks. With `PENSTOCK_TEST_COPY=in` the source, and with `out` the target, is
//! the `redis-server` on the PATH instead.

mod fixture;
mod following;
mod refusals;
mod stores;
mod streams;
