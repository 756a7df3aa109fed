//! What each fuzz target does with its input, and the seeds that it starts from.
//!
//! The ordinary tests include this folder as a module and run every seed, so it cannot fall behind the product. An
//! input that once failed belongs among the seeds, or in a test of its own.

mod messages;
mod requests;
mod texts;

pub use messages::{FRAMES, PMI};
pub use requests::REQUESTS;
pub use texts::{CONFIGURATION, FILES, LANGUAGES, OPTIONS, TRACES};

pub struct Target {
    pub name: &'static str,
    /// It must not panic, hang or run out of memory.
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Puts the seeds where cargo fuzz looks for them.
    #[cfg(not(test))]
    pub fn sow(&self) {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("corpus")
            .join(self.name);
        std::fs::create_dir_all(&folder).unwrap();
        for (number, seed) in (self.seeds)().into_iter().enumerate() {
            std::fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

fn bytes_of(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}
