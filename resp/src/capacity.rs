//! Grows buffers without doubling the large ones.

/// From this size a buffer is mapped by itself, so growing it copies nothing and needs no doubling.
const DOUBLING_LIMIT_BYTES: usize = 4 << 20;

/// The capacity to which `buffer` should grow to take `additional` elements. A large one grows by an eighth.
pub fn compute_capacity<T>(buffer: &Vec<T>, additional: usize) -> usize {
    let capacity = buffer.capacity();
    let step = if capacity * size_of::<T>() < DOUBLING_LIMIT_BYTES {
        capacity
    } else {
        capacity / 8
    };
    (capacity + step).max(buffer.len() + additional)
}

/// Like `Vec::reserve`, but leaves at most an eighth of a large buffer unused.
#[inline]
pub fn reserve_compactly<T>(buffer: &mut Vec<T>, additional: usize) {
    if additional > buffer.capacity() - buffer.len() {
        buffer.reserve_exact(compute_capacity(buffer, additional) - buffer.len());
    }
}
