use std::sync::Arc;

use parking_lot::Mutex;

/// A list that a provider replaces at each scan, and that its process scanner reads on another thread.
pub struct Latest<T>(Arc<Mutex<Arc<[T]>>>);

impl<T> Latest<T> {
    pub fn get(&self) -> Arc<[T]> {
        self.0.lock().clone()
    }

    pub fn set(&self, items: impl IntoIterator<Item = T>) {
        *self.0.lock() = items.into_iter().collect();
    }
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Latest<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
