//! Sockets: the reactors, and the io_uring and epoll drivers under them.

pub mod driver;
pub mod reactor;
