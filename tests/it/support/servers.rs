//! Real servers on loopback, which a test can kill and start again.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};

use super::{children_of, wait_until};

pub struct Server {
    command: Command,
    child: Option<Child>,
    pub port: u16,
}

/// Below the range that the kernel hands to clients, so that it stays free while its server is down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next =
        || 12_000 + (std::process::id() % 150) as u16 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

impl Server {
    /// `command` must listen on `port`.
    pub fn start(mut command: Command, port: u16) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut server = Self { command, child: None, port };
        server.restart();
        server
    }

    pub fn restart(&mut self) {
        self.child = Some(self.command.spawn().unwrap());
        wait_until("the server listens", || TcpStream::connect(self.address()).is_ok());
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// It and all that it has started.
    pub fn processes(&self) -> Vec<u32> {
        let mut all = Vec::from_iter(self.child.as_ref().map(Child::id));
        let mut seen = 0;
        while let Some(&pid) = all.get(seen) {
            all.extend(children_of(pid));
            seen += 1;
        }
        all
    }

    pub fn signal(&self, signal: Signal) {
        for pid in self.processes() {
            let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
        }
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.take().map(|mut child| child.wait());
    }

    /// The status and the body.
    pub fn request(&self, method_and_path: &str) -> (u16, String) {
        let (mut stream, mut response) =
            (TcpStream::connect(self.address()).unwrap(), String::new());
        stream.write_all(format!("{method_and_path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// Prometheus, scraping `targets` twice a second. It keeps its data in `directory`.
    pub fn prometheus(program: &Path, directory: &Path, targets: &[String]) -> Self {
        let (port, config) = (free_port(), write_scrape_config(directory, targets, ""));
        let mut command = Command::new(program);
        command
            .arg("--config.file")
            .arg(config)
            .arg("--storage.tsdb.path")
            .arg(directory.join("data"));
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        for proxy in ["http_proxy", "HTTP_PROXY"] {
            command.env_remove(proxy);
        }
        Self::start(command, port)
    }

    /// Like [`Self::prometheus`]. It answers as of 3 s ago, where its default is 30 s.
    pub fn victoria_metrics(program: &Path, directory: &Path, targets: &[String]) -> Self {
        let (port, config) = (free_port(), write_scrape_config(directory, targets, ""));
        let mut command = Command::new(program);
        command
            .arg("-promscrape.config")
            .arg(config)
            .arg("-storageDataPath")
            .arg(directory.join("data"));
        command.args(["-search.latencyOffset=3s", &format!("-httpListenAddr=127.0.0.1:{port}")]);
        Self::start(command, port)
    }

    /// An sshd that takes the key in `directory`, and sets `MACHINE` for what it runs. It adds itself
    /// as `name` to the client's config, whose path is returned too.
    pub fn sshd(program: &Path, directory: &Path, name: &str, machine: &Path) -> (Self, PathBuf) {
        let (port, key, client) =
            (free_port(), directory.join("key"), directory.join("ssh_config"));
        if !key.exists() {
            assert!(
                Command::new("ssh-keygen")
                    .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                    .arg(&key)
                    .status()
                    .unwrap()
                    .success()
            );
            // Root's sshd insists on this directory.
            let _ = fs::create_dir_all("/run/sshd");
        }
        let (key, machine) = (key.display(), machine.display());
        let entry = format!(
            "Host {name}\nHostName 127.0.0.1\nPort {port}\nIdentityFile {key}\nIdentitiesOnly yes\n\
             StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
        );
        fs::write(&client, fs::read_to_string(&client).unwrap_or_default() + &entry).unwrap();
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\n\
             PasswordAuthentication no\nPidFile none\nSetEnv MACHINE={machine} HOME={machine}\n"
        );
        fs::write(directory.join(name), config).unwrap();
        let mut command = Command::new(program);
        command.args(["-D", "-e", "-f"]).arg(directory.join(name));
        (Self::start(command, port), client)
    }
}

/// `more` has further fields of the one job, in YAML.
pub fn write_scrape_config(directory: &Path, targets: &[String], more: &str) -> PathBuf {
    let config = directory.join("prometheus.yml");
    let job = format!(
        "job_name: gpu, scrape_interval: 500ms, static_configs: [{{targets: {targets:?}}}], {more}"
    );
    fs::write(&config, format!("scrape_configs: [{{{job}}}]\n")).unwrap();
    config
}

/// Answers each request with the body that `answer` makes of its head. Returns its address.
pub fn answer_http(answer: impl Fn(&str) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let body = answer(&head);
            let fields = format!("Content-Type: text/plain\r\nContent-Length: {}", body.len());
            let _ =
                write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n{fields}\r\n\r\n{body}");
        }
    });
    address
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
