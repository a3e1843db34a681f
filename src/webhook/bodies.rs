//! Reads request bodies, within a bound on the memory that they take together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::{StatusCode, header};
use actix_web::web::Payload;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::wire::LARGEST_BODY;

/// Merely decoding a larger body would hold up an HTTP worker.
const LARGEST_ORDINARY: usize = 128 << 10;
const ROOM_FOR_ORDINARY: usize = 16 << 20;
const ROOM_FOR_LARGE: usize = 4 * LARGEST_BODY;
const PATIENCE: Duration = Duration::from_secs(10);

pub type Refusal = (StatusCode, String);

/// Large bodies have a pool of their own, so that they never take an ordinary one's room.
pub struct Bodies {
    ordinary: Arc<Mutex<Pool>>,
    large: Arc<Mutex<Pool>>,
}

impl Default for Bodies {
    fn default() -> Self {
        Self { ordinary: Pool::of(ROOM_FOR_ORDINARY), large: Pool::of(ROOM_FOR_LARGE) }
    }
}

pub struct Body {
    pub bytes: Vec<u8>,
    _share: Share,
}

impl Body {
    pub fn is_large(&self) -> bool {
        self.bytes.len() > LARGEST_ORDINARY
    }
}

impl Bodies {
    pub async fn read(&self, request: &HttpRequest, payload: Payload) -> Result<Body, Refusal> {
        let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|text| text.to_str().ok()?.parse().ok());
        let size = declared.unwrap_or(LARGEST_BODY);
        if size > LARGEST_BODY {
            return Err(too_large());
        }
        let no_room = || (StatusCode::SERVICE_UNAVAILABLE, "too many bodies are being read".to_owned());
        let pool = if size > LARGEST_ORDINARY { &self.large } else { &self.ordinary };
        let (share, evicted) = Share::take(pool, size).ok_or_else(no_room)?;
        let bytes = tokio::select! {
            biased;
            bytes = collect(payload, size) => bytes?,
            _ = evicted => return Err(no_room()),
            () = tokio::time::sleep(PATIENCE) => {
                return Err((StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into()));
            }
        };
        share.settle().then_some(Body { bytes, _share: share }).ok_or_else(no_room)
    }
}

fn too_large() -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {} MiB", LARGEST_BODY >> 20))
}

async fn collect(mut payload: Payload, most: usize) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::with_capacity(most);
    while let Some(chunk) = payload.next().await {
        let chunk = chunk.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
        if bytes.len() + chunk.len() > most {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// When it is full, the oldest unfinished body gives way. So bodies that hang cannot keep out one that arrives at once.
#[derive(Default)]
struct Pool {
    free: usize,
    tickets_issued: u64,
    sizes: BTreeMap<u64, usize>,
    /// Dropping a sender tells its reader to give up.
    unfinished: BTreeMap<u64, oneshot::Sender<()>>,
}

impl Pool {
    fn of(room: usize) -> Arc<Mutex<Self>> {
        Arc::new(Self { free: room, ..Self::default() }.into())
    }

    fn release(&mut self, ticket: u64) {
        self.unfinished.remove(&ticket);
        self.free += self.sizes.remove(&ticket).unwrap_or(0);
    }
}

struct Share {
    pool: Arc<Mutex<Pool>>,
    ticket: u64,
}

impl Share {
    /// `None` if whole bodies that await their answers fill the pool.
    fn take(shared: &Arc<Mutex<Pool>>, size: usize) -> Option<(Self, oneshot::Receiver<()>)> {
        let mut pool = shared.lock();
        while pool.free < size {
            let oldest = *pool.unfinished.first_key_value()?.0;
            pool.release(oldest);
        }
        let (evict, evicted) = oneshot::channel();
        let ticket = pool.tickets_issued;
        pool.tickets_issued += 1;
        pool.free -= size;
        pool.sizes.insert(ticket, size);
        pool.unfinished.insert(ticket, evict);
        Some((Self { pool: shared.clone(), ticket }, evicted))
    }

    /// Keeps the share until it is dropped. False if it has been taken away already.
    fn settle(&self) -> bool {
        self.pool.lock().unfinished.remove(&self.ticket).is_some()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.pool.lock().release(self.ticket);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_unfinished_body_gives_way_and_a_whole_one_never_does() {
        let pool = Pool::of(3);
        let [whole, older, newer] = [(); 3].map(|()| Share::take(&pool, 1).unwrap().0);
        assert!(whole.settle());
        let (latest, _) = Share::take(&pool, 1).unwrap();
        assert_eq!([older.settle(), newer.settle(), latest.settle()], [false, true, true]);
        drop(older);
        assert!(Share::take(&pool, 1).is_none());
        drop(whole);
        assert!(Share::take(&pool, 1).is_some());
    }
}
