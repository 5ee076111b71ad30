//! A plain HTTP/1.1 client on one connection, for the tests and the benchmark.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};
use wip_http::http::Response;

pub struct Connection {
    stream: BufReader<TcpStream>,
    token: String,
}

impl Connection {
    pub fn open(address: SocketAddr, token: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        Self { stream: BufReader::new(stream), token: token.into() }
    }

    /// A request's first lines, without the empty one that ends them.
    pub fn head(&self, path: &str) -> String {
        let token = &self.token;
        format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\n"
        )
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    pub fn receive(&mut self) -> Response<Vec<u8>> {
        let mut lines = self.stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let mut response = Response::builder().status(&lines.next().expect("the server closed the connection")[9..12]);
        for line in lines {
            let (name, value) = line.split_once(": ").unwrap();
            response = response.header(name, value);
        }
        let length = response.headers_ref().unwrap().get("content-length");
        let mut body = vec![0; length.map_or(0, |length| length.to_str().unwrap().parse().unwrap())];
        self.stream.read_exact(&mut body).unwrap();
        response.body(body).unwrap()
    }

    /// Waits for the server to close the connection. False if it sends something instead.
    pub fn is_closed(&mut self) -> bool {
        self.stream.fill_buf().unwrap().is_empty()
    }

    pub fn post(&mut self, path: &str, body: &[u8]) -> Response<Vec<u8>> {
        self.send([format!("{}content-length: {}\r\n\r\n", self.head(path), body.len()).as_bytes(), body].concat());
        self.receive()
    }

    pub fn observe(&mut self, path: &str, depth: u32) -> (u16, Value) {
        parsed(self.post("/v1/observe", json!({"path": path, "depth": depth}).to_string().as_bytes()))
    }

    /// Calls `INTERFACE.OPERATION`.
    pub fn call(&mut self, path: &str, operation: &str, arguments: Value) -> (u16, Value) {
        parsed(self.call_as_written(path, operation, &arguments.to_string()))
    }

    pub fn call_as_written(&mut self, path: &str, operation: &str, arguments: &str) -> Response<Vec<u8>> {
        self.post("/v1/call_operation", call_body(path, operation, arguments).as_bytes())
    }
}

/// The body that calls `INTERFACE.OPERATION`.
pub fn call_body(path: &str, operation: &str, arguments: &str) -> String {
    let (name, operation) = operation.split_once('.').unwrap();
    let (target, interface) = (json!({"path": path}), json!({"reference": {"scope": "/", "name": name}}));
    format!(r#"{{"target":{target},"interface":{interface},"operation":"{operation}","arguments":{arguments}}}"#)
}

pub fn parsed(response: Response<Vec<u8>>) -> (u16, Value) {
    (response.status().as_u16(), serde_json::from_slice(response.body()).unwrap_or_default())
}
