//! Data directories as files: the format, corruption of every kind, and check, repair and backup.

mod backup;
mod commits;
mod contents;
mod corruption;
mod files;
mod format;
mod fuzz;
mod lifecycle;
mod limits;
mod readers;
mod repair;
mod sample;
mod segments;
