//! An HTTP server on loopback that replays recorded replies, and fails on cue.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    pub body: Value,
    /// How many requests with a body came before it.
    pub number: usize,
}

pub enum Action {
    /// A status, header lines and a body.
    Send(u16, String, String),
    /// The first half of a body of this content type, and then the connection closes.
    Cut(&'static str, String),
    /// Nothing, until the client gives up.
    Stall,
}

pub struct StandIn {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl StandIn {
    pub fn start(answer: impl Fn(&Request) -> Action + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, answer) = (server.requests.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, answer) = (requests.clone(), answer.clone());
                thread::spawn(move || {
                    let request = receive(&stream, &requests);
                    // The client may have given up, which is its own test's business.
                    let _ = act(stream, answer(&request));
                });
            }
        });
        server
    }

    /// A server that lists one model of `owner`, and answers the requests that have a body.
    pub fn serving(owner: &'static str, answer: impl Fn(&Request) -> Action + Send + Sync + 'static) -> Self {
        Self::start(move |request| match &*request.path {
            "/v1/models" => ok(json!({"data": [{"id": "smol", "owned_by": owner, "max_model_len": 256}]})),
            _ if request.body.is_null() => status(404, "Not Found"),
            _ => answer(request),
        })
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn posts(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(|request| !request.body.is_null())
            .collect()
    }
}

pub fn ok(body: impl ToString) -> Action {
    Action::Send(200, String::new(), body.to_string())
}

pub fn status(code: u16, message: &str) -> Action {
    Action::Send(code, String::new(), json!({"error": {"message": message}}).to_string())
}

/// What vLLM 0.32.0 sent for SmolLM2-135M-Instruct, byte for byte.
pub fn recorded(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/recorded/vllm/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// vLLM's replies to the prompt `[504, 3575, 282]` with one alternative.
pub fn vllm(request: &Request) -> Action {
    match &*request.path {
        "/tokenize" => ok(json!({"count": 3, "tokens": [504, 3575, 282]})),
        _ if request.body["prompt_logprobs"].is_null() => ok(recorded("ids_as_ids.reply.json")),
        _ => ok(recorded("prompt_logprobs.reply.json")),
    }
}

fn receive(stream: &TcpStream, requests: &Mutex<Vec<Request>>) -> Request {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let header = |name: &str| {
        let mut fields = head.iter().filter_map(|line| line.split_once(": "));
        fields
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.to_owned())
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let mut requests = requests.lock().unwrap();
    let request = Request {
        path: head[0].split(' ').nth(1).unwrap().into(),
        authorization: header("authorization"),
        body: serde_json::from_slice(&body).unwrap_or_default(),
        number: requests.iter().filter(|earlier| !earlier.body.is_null()).count(),
    };
    requests.push(request.clone());
    request
}

fn act(mut stream: TcpStream, action: Action) -> std::io::Result<()> {
    let head = |status, headers: &str, length| {
        format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n")
    };
    match action {
        Action::Send(status, headers, body) => {
            stream.write_all((head(status, &headers, body.len()) + &body).as_bytes())
        }
        Action::Cut(kind, body) => {
            stream.write_all(head(200, &format!("content-type: {kind}\r\n"), body.len()).as_bytes())?;
            stream.write_all(&body.as_bytes()[..body.len() / 2])
        }
        Action::Stall => stream.read_to_end(&mut Vec::new()).map(drop),
    }
}
