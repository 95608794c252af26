//! Serves the simulated engine on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use serde_json::{Value, json};

use crate::engine::{Engine, Fault, Request};
use crate::replies::{self, Api};

/// What the server does to a request for a generation, given how many came before it.
pub type Temper = fn(usize) -> Mood;

pub enum Mood {
    Answers,
    Status(u16),
    WithoutLogprobs,
    Hung,
    Dead,
}

pub struct StandIn {
    pub url: String,
    pub shared: Arc<Shared>,
}

pub struct Shared {
    pub engine: Engine,
    api: Api,
    temper: Temper,
    pub requests: AtomicUsize,
    in_flight: AtomicUsize,
    pub most_in_flight: AtomicUsize,
    is_over: AtomicBool,
}

impl StandIn {
    pub fn start(engine: Engine, api: Api, temper: Temper) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared {
            engine,
            api,
            temper,
            requests: 0.into(),
            in_flight: 0.into(),
            most_in_flight: 0.into(),
            is_over: false.into(),
        });
        let own = Arc::clone(&shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !own.is_over.load(Relaxed)) {
                let own = Arc::clone(&own);
                // An error is a client that has hung up.
                thread::spawn(move || own.serve(&stream));
            }
        });
        Self { url, shared }
    }

    pub fn plant(&self, fault: Fault) {
        *self.shared.engine.fault.lock().unwrap() = fault;
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
        // This wakes the listener.
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

impl Shared {
    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        loop {
            let (path, body) = receive(&mut reader)?;
            match (&*path, replies::request(self.api, &path, &body)) {
                ("/v1/models", _) => send(stream, 200, &replies::models(self.api).to_string())?,
                ("/tokenize", _) if self.api != Api::Chat => {
                    let tokens = replies::tokenize(body["prompt"].as_str().unwrap_or_default());
                    send(stream, 200, &json!({"tokens": tokens}).to_string())?;
                }
                (_, None) => send(stream, 400, r#"{"error": {"message": "not here"}}"#)?,
                (_, Some(request)) => match (self.temper)(self.requests.fetch_add(1, Relaxed)) {
                    Mood::Answers => self.generate(stream, &request)?,
                    Mood::Status(status) => send(stream, status, r#"{"error": {"message": "not now"}}"#)?,
                    Mood::WithoutLogprobs => send(stream, 200, r#"{"choices": [{"text": " a"}]}"#)?,
                    Mood::Hung => drop(reader.read_to_end(&mut Vec::new())?),
                    Mood::Dead => return Ok(()),
                },
            }
        }
    }

    fn generate(&self, stream: &TcpStream, request: &Request) -> io::Result<()> {
        let mut head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        let mut send_events = |events: &str, ending: &str| {
            let chunk = format!(
                "{}{:x}\r\n{events}\r\n{ending}",
                std::mem::take(&mut head),
                events.len()
            );
            (&mut &*stream).write_all(chunk.as_bytes())
        };
        self.most_in_flight
            .fetch_max(self.in_flight.fetch_add(1, Relaxed) + 1, Relaxed);
        let mut steps = Vec::new();
        let answer = self.engine.run(request, |token, row| {
            // Each of SGLang's events holds all steps so far.
            steps.truncate(if self.api == Api::Sglang { usize::MAX } else { 0 });
            steps.push((token, row.clone()));
            !request.streams || send_events(&event(&replies::reply(self.api, request, &steps, None)), "").is_ok()
        });
        self.in_flight.fetch_sub(1, Relaxed);
        let all_steps = if request.streams && self.api != Api::Sglang {
            &[][..]
        } else {
            &answer.steps
        };
        let reply = replies::reply(self.api, request, all_steps, Some(&answer));
        match request.streams {
            true => send_events(&(event(&reply) + &event("[DONE]")), "0\r\n\r\n"),
            false => send(stream, 200, &reply),
        }
    }
}

fn event(data: &str) -> String {
    format!("data: {data}\n\n")
}

fn receive(reader: &mut BufReader<&TcpStream>) -> io::Result<(String, Value)> {
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head
        .first()
        .and_then(|line| line.split(' ').nth(1))
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path.to_owned(), serde_json::from_slice(&body).unwrap_or_default()))
}

fn send(mut stream: &TcpStream, status: u16, body: &str) -> io::Result<()> {
    let head = format!(
        "HTTP/1.1 {status} X\r\nretry-after: 0.01\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all((head + body).as_bytes())
}
