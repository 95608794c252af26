//! A simulated engine with a prefix cache, batches, chunks and a sampler, and the faults that these can have.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use crate::model::{Noise, Row, disturb, hashed, logits, normalised};

pub const CONTEXT: usize = 600;
const BLOCK: usize = 16;
const CHUNK: usize = 64;
const LONG_GENERATION: usize = 100;
/// Damage that has faded to this is gone.
const FAINT: f32 = 0.01;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// A decode step's write at the edge of a page. Its sizes are those that SmolLM2 shows.
    LostWrite,
    /// Every decode step is off by so much.
    EveryStep(f32),
    /// So many in a hundred decode steps are far off, wherever they are.
    SomeSteps(u32),
    /// Decode steps, from this position on.
    Window(usize),
    /// In a batch of at least this size, each step of the last request is wrong.
    Batch(usize),
    /// In a batch, one step in so many.
    Race(u32),
    /// One step of the first long generation is off by so much, and then the fault is gone.
    Once(f32),
    ChunkEdge,
    HashLacksLastToken,
    StaleBlock,
    AbortLeavesState,
    AdapterSharesCache,
    NanFrom(usize),
    Temperature(f32),
    TopK(isize),
    TopPIgnored,
    MinPIgnored,
    PenaltyIgnored,
    SeedIgnored,
    /// One token in so many is the least likely.
    RareToken(u32),
}

#[derive(Default)]
pub struct Engine {
    pub fault: Mutex<Fault>,
    pub noise: Option<Noise>,
    /// What a step of a stream takes.
    pub step: Duration,
    /// Each block's tokens and adapter, by the hash of the prefix that it ends.
    cache: Mutex<HashMap<u64, (Vec<u32>, bool)>>,
    /// A test may raise it, for the requests of other clients.
    pub running: AtomicUsize,
    /// So many requests with a temperature get their rows after it, as all of SGLang's do.
    pub scores_after_sampling: AtomicUsize,
    has_leftovers: AtomicBool,
}

#[derive(Default)]
pub struct Request {
    pub prompt: Vec<u32>,
    pub generate: usize,
    pub settings: Value,
    pub salt: Option<String>,
    pub scores_prompt: bool,
    pub has_adapter: bool,
    pub streams: bool,
}

#[derive(Default)]
pub struct Answer {
    pub cached: usize,
    pub prompt_rows: Vec<Row>,
    pub steps: Vec<(u32, Row)>,
}

/// One request's own state.
struct Sequence {
    /// As the cache holds them, which may not be as they were sent.
    tokens: Vec<u32>,
    /// What a fault adds to the next row. It fades along the sequence.
    damage: f32,
    noise_rank: f32,
    random: Rng,
}

impl Engine {
    pub fn new(noise: Option<Noise>, step: Duration) -> Self {
        Self {
            noise,
            step,
            ..Self::default()
        }
    }

    fn fault(&self) -> Fault {
        *self.fault.lock().unwrap()
    }

    /// `send` is given each token as it comes, and returns false once the client has gone.
    pub fn run(&self, request: &Request, mut send: impl FnMut(u32, &Row) -> bool) -> Answer {
        let neighbours = self.running.fetch_add(1, Relaxed);
        let mut sequence = Sequence {
            tokens: request.prompt.clone(),
            damage: if self.has_leftovers.swap(false, Relaxed) {
                2.0
            } else {
                0.0
            },
            noise_rank: 0.5,
            random: Rng::new(),
        };
        let mut answer = Answer::default();
        if !request.scores_prompt {
            answer.cached = self.take_from_cache(request, &mut sequence);
        }
        let seed = request.settings["seed"]
            .as_u64()
            .filter(|_| self.fault() != Fault::SeedIgnored);
        let mut dice = seed.map_or_else(Rng::new, Rng::with_seed);
        let temperature_in_rows = self.temperature_in_rows(request);
        for position in answer.cached..request.prompt.len() + request.generate - 1 {
            let is_prefill = position < request.prompt.len();
            sequence.damage = sequence.damage.max(match is_prefill {
                true => self.damage_in_prefill(position - answer.cached, neighbours),
                false => self.damage_in_decode(position, neighbours, &mut sequence.random),
            });
            if let Fault::Once(size) = self.fault()
                && !request.streams
                && answer.steps.len() == LONG_GENERATION
            {
                (sequence.damage, *self.fault.lock().unwrap()) = (size, Fault::None);
            }
            if position + 1 < request.prompt.len() {
                answer.prompt_rows.extend(
                    request
                        .scores_prompt
                        .then(|| self.row(&mut sequence, position, request)),
                );
                continue;
            }
            let row = self.row(&mut sequence, position, request);
            let token = self.draw(&row, request, &answer, &mut dice);
            sequence.tokens.push(token);
            let row = match temperature_in_rows {
                Some(temperature) => normalised(row.iter().map(|&(own, score)| (own, score / temperature)).collect()),
                None => row,
            };
            if request.streams {
                std::thread::sleep(self.step);
            }
            if !send(token, &row) {
                self.has_leftovers
                    .store(self.fault() == Fault::AbortLeavesState, Relaxed);
                break;
            }
            answer.steps.push((token, row));
        }
        self.fill_cache(request, &answer);
        self.running.fetch_sub(1, Relaxed);
        answer
    }

    fn temperature_in_rows(&self, request: &Request) -> Option<f32> {
        let temperature = request.settings["temperature"].as_f64().filter(|&value| value > 0.0)?;
        let one_less = |left: usize| left.checked_sub(1);
        self.scores_after_sampling
            .fetch_update(Relaxed, Relaxed, one_less)
            .ok()?;
        Some(temperature as f32)
    }

    fn damage_in_prefill(&self, computed: usize, neighbours: usize) -> f32 {
        let starts_a_chunk = computed > 0 && computed.is_multiple_of(CHUNK - neighbours);
        if self.fault() == Fault::ChunkEdge && starts_a_chunk {
            1.0
        } else {
            0.0
        }
    }

    fn damage_in_decode(&self, position: usize, earlier_neighbours: usize, random: &mut Rng) -> f32 {
        let batch = self.running.load(Relaxed);
        match self.fault() {
            Fault::LostWrite if position.is_multiple_of(BLOCK) => 0.5 + 0.7 * random.f32(),
            Fault::EveryStep(size) => size,
            Fault::SomeSteps(percent) if random.u32(..100) < percent => 10.0,
            Fault::Window(length) if position >= length => 2.0,
            Fault::Batch(size) if batch >= size && earlier_neighbours + 1 >= size => 1.5,
            Fault::Race(steps) if batch > 1 && random.u32(..steps) == 0 => 4.0,
            Fault::NanFrom(first) if position >= first => f32::INFINITY,
            _ => 0.0,
        }
    }

    fn row(&self, sequence: &mut Sequence, position: usize, request: &Request) -> Row {
        let mut row = logits(&sequence.tokens[..=position]);
        if request.has_adapter {
            disturb(&mut row, 1.0, &mut Rng::with_seed(position as u64));
        }
        if sequence.damage > FAINT {
            disturb(
                &mut row,
                sequence.damage,
                &mut Rng::with_seed(hashed(&sequence.tokens[..=position])),
            );
        }
        sequence.damage *= 0.6;
        if let Some(noise) = self.noise {
            // Large errors come in runs, as after a flip of experts.
            if sequence.random.bool() {
                sequence.noise_rank = sequence.random.f32();
            }
            disturb(&mut row, noise.size(sequence.noise_rank), &mut sequence.random);
        }
        normalised(row)
    }

    fn keys(&self, request: &Request, tokens: &[u32]) -> Vec<u64> {
        let fault = self.fault();
        let mut key = hashed((&request.salt, request.has_adapter && fault != Fault::AdapterSharesCache));
        let hashed_tokens = if fault == Fault::HashLacksLastToken {
            BLOCK - 1
        } else {
            BLOCK
        };
        let next_key = |block: &[u32]| {
            key = hashed((key, &block[..hashed_tokens]));
            key
        };
        tokens.chunks_exact(BLOCK).map(next_key).collect()
    }

    fn take_from_cache(&self, request: &Request, sequence: &mut Sequence) -> usize {
        let (cache, mut cached) = (self.cache.lock().unwrap(), 0);
        for key in self.keys(request, &request.prompt[..request.prompt.len() - 1]) {
            let Some((block, has_adapter)) = cache.get(&key) else {
                break;
            };
            sequence.tokens[cached..cached + BLOCK].copy_from_slice(block);
            if *has_adapter != request.has_adapter || (self.fault() == Fault::StaleBlock && cached == BLOCK) {
                sequence.damage = 1.0;
            }
            cached += BLOCK;
        }
        cached
    }

    fn fill_cache(&self, request: &Request, answer: &Answer) {
        let mut tokens = request.prompt.clone();
        tokens.extend(answer.steps.iter().map(|&(token, _)| token));
        tokens.pop();
        let mut cache = self.cache.lock().unwrap();
        for (key, block) in self.keys(request, &tokens).into_iter().zip(tokens.chunks(BLOCK)) {
            cache.entry(key).or_insert((block.to_vec(), request.has_adapter));
        }
    }

    fn draw(&self, row: &Row, request: &Request, so_far: &Answer, dice: &mut Rng) -> u32 {
        let fault = self.fault();
        let setting = |name: &str, ignored_by, neutral| match request.settings[name].as_f64() {
            Some(value) if fault != ignored_by => value as f32,
            _ => neutral,
        };
        let mut temperature = request.settings["temperature"].as_f64().unwrap_or(1.0) as f32;
        let mut top_k = request.settings["top_k"]
            .as_i64()
            .filter(|&count| count > 0)
            .map(|count| count as usize);
        match fault {
            Fault::Temperature(factor) => temperature *= factor,
            Fault::TopK(more) => top_k = top_k.map(|count| count.saturating_add_signed(more)),
            Fault::RareToken(draws) if fastrand::u32(..draws) == 0 => return row[row.len() - 1].0,
            _ => {}
        }
        let penalty = setting("frequency_penalty", Fault::PenaltyIgnored, 0.0);
        let mut scores = row.clone();
        for (token, score) in &mut scores {
            let times = so_far.steps.iter().filter(|(own, _)| own == token).count();
            *score =
                (*score - penalty * (times + times.min(1)) as f32) / if temperature > 0.0 { temperature } else { 1.0 };
        }
        let mut scores = normalised(scores);
        scores.truncate(if temperature == 0.0 {
            1
        } else {
            top_k.unwrap_or(usize::MAX)
        });
        let (top_p, least) = (
            setting("top_p", Fault::TopPIgnored, 1.0),
            setting("min_p", Fault::MinPIgnored, 0.0),
        );
        let (best, mut mass) = (scores[0].1.exp(), 0.0);
        let mut kept = vec![];
        for (token, logprob) in scores {
            if kept.is_empty() || (mass < top_p && logprob.exp() >= least * best) {
                mass += logprob.exp();
                kept.push((token, mass));
            }
        }
        let point = dice.f32() * mass;
        kept.iter().find(|&&(_, sum)| sum >= point).unwrap_or(&kept[0]).0
    }
}
